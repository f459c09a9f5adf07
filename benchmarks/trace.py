"""With `--trace`, where a repair's time went: the journal, and the logs of the agents and etcd."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

from benchmarks.processor import Meter, metered
from benchmarks.stopwatch import BY_FUNCTIONS
from requorum_sandbox.sandbox import Sandbox

is_on = False
_meters: list[Meter] = []
_OF_ETCD = re.compile(
    "starting an etcd server|became leader|database snapshot|applied snapshot|publish|kvstore rest"
    "|ready to serve"
)


@contextmanager
def profiled() -> Iterator[None]:
    """Meanwhile `show` also says who has used the processor."""
    with ExitStack() as stack:
        if is_on:
            _meters.append(stack.enter_context(metered()))
            stack.callback(_meters.pop)
        yield


def show(sandbox: Sandbox, title: str, began: float, seconds: float, calls: bool = False) -> None:
    """With `calls`, also each function's start and its calls to AWS."""
    print(f"  {title}: {seconds:.2f} s", file=sys.stderr, flush=True)
    for meter in _meters:
        used = ", ".join(f"{who} {took:.1f}" for who, took in meter.read().most_common() if took)
        print(f"    processor seconds: {used}", file=sys.stderr, flush=True)
    if is_on:
        asked = _calls(sandbox) if calls else ()
        for at, who, what in sorted([*_all(sandbox), *asked]):
            if began <= at <= began + seconds:
                print(f"    {at - began:8.2f} {who:10} {what[:130]}", file=sys.stderr, flush=True)


def _calls(sandbox: Sandbox) -> Iterator[tuple[float, str, str]]:
    cloud = sandbox.cloud
    yield from ((one.started_at, one.function, "starts") for one in cloud.functions.invocations())
    yield from ((call.at, call.principal, call.action) for call in cloud.calls.list(BY_FUNCTIONS))


def _all(sandbox: Sandbox) -> Iterator[tuple[float, str, str]]:
    yield from ((entry.at, entry.kind, entry.text) for entry in sandbox.journal())
    for machine in sandbox.machines:
        for at, text in re.findall(r"^(\S+ \S+,\d+) \w+ (.*)", machine.log("agent"), re.M):
            yield datetime.fromisoformat(at).timestamp(), f"agent {machine.id[-4:]}", text
        for line in filter(_OF_ETCD.search, machine.log("etcd-main").splitlines()):
            said = json.loads(line)
            at = datetime.fromisoformat(said["ts"]).timestamp()
            yield at, f"etcd {machine.id[-4:]}", said["msg"]
