"""Cold starts: a new process on the packaged layer, through its first invocation."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import stopwatch, trace
from benchmarks.figures import RUNS, Figure, bounded, compared
from requorum_sandbox import tools
from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.sandbox import Sandbox

_EVENT = Path(__file__).parents[1] / "events" / "instance_events" / "terminated.json"
# DynamoDB has the smallest service model of those that the functions use.
_ONE_CALL = """
import boto3, json, sys
key = {"pk": {"S": "none"}, "sk": {"S": "none"}}
boto3.client("dynamodb").get_item(TableName=sys.argv[1], Key=key)
"""
_AND_REMOVE = """
import etcd3
etcd3.client(**json.loads(sys.argv[2])).remove_member(int(sys.argv[3], 16))
"""


def measure() -> Iterator[Figure]:
    with Sandbox(**stopwatch.BUILT) as sandbox:
        pairs = [(removal(sandbox, False), removal(sandbox, True)) for _ in range(RUNS)]
        ours, theirs = zip(*pairs, strict=True)
        yield compared("termination event to dead member removed, cold", "s", ours, theirs, 2)
        yield compared("the same, in the slowest run", "s", [max(ours)], theirs, 2)
        sandbox.wait_until_healthy()
        runs = [(*_unrelated_event(sandbox), _timed_process(sandbox)) for _ in range(3 * RUNS)]
        seconds, calls, baselines = zip(*runs, strict=True)
        yield compared(
            "event function on an unrelated instance, cold", "s", seconds, baselines, 1.6
        )
        yield bounded("event function on an unrelated instance", "calls", calls, 1)


def _process(sandbox: Sandbox, code: str, *arguments: str) -> None:
    """With the interpreter, the layer and the variables that the functions have."""
    variables = sandbox.cloud.functions.find("repair").environment | sandbox.cloud.environment()
    variables["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    command = [str(tools.lambda_python()), "-s", "-c", code, sandbox.stack.table, *arguments]
    # A function's process is frozen, not torn down, so the baseline skips that too.
    command[3] += "\nimport os; os._exit(0)"
    subprocess.run(command, env=variables, check=True)


def _timed_process(sandbox: Sandbox) -> float:
    began = time.time()
    _process(sandbox, _ONE_CALL)
    return time.time() - began


def _unrelated_event(sandbox: Sandbox) -> tuple[float, float]:
    sandbox.cloud.functions.recycle()
    first, began = len(sandbox.cloud.calls), time.time()
    invocation = sandbox.cloud.functions.invoke("instance_events", _EVENT.read_bytes())
    seconds = time.time() - began
    if invocation.error or not invocation.cold:
        raise RuntimeError(f"that was no clean cold start: {invocation.error}")
    return seconds, len(sandbox.cloud.calls.list(Match(principal="instance_events"), first))


def removal(sandbox: Sandbox, by_hand: bool) -> float:
    """Only the one event is delivered: on Lambda, the others' functions have their own cores."""
    cloud = sandbox.cloud
    slot, leader = stopwatch.follower(sandbox)
    member_id = sandbox.etcd().status(slot).member_id
    cloud.events.drop()
    cloud.launches.hold()
    event = sandbox.terminate(slot, lose_volume=True)
    time.sleep(stopwatch.LINKS_SETTLE)
    cloud.functions.recycle()
    arguments = json.dumps(stopwatch.client_arguments(sandbox, sandbox.machine(leader)))
    with stopwatch.client(sandbox, leader) as etcd:
        removed: Callable[[], bool] = lambda: len(list(etcd.members)) == 2  # noqa: E731
        if removed():
            raise RuntimeError("the member was removed before the clock started")
        began = time.time()
        if by_hand:
            _process(sandbox, _ONE_CALL)
            _process(sandbox, _ONE_CALL + _AND_REMOVE, arguments, member_id)
        else:
            cloud.events.deliver(event)
        seconds = stopwatch.moment(removed) - began
    who = "the script" if by_hand else "requorum"
    trace.show(sandbox, f"cold removal, by {who}", began, seconds, calls=True)
    cloud.events.restore()
    cloud.launches.release()
    return seconds
