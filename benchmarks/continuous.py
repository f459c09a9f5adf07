"""What continuous backup costs a cluster that is written to, and how far the bucket lags."""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from statistics import quantiles
from typing import NamedTuple

from benchmarks import database, memory, processor, snapshot, stopwatch, trace
from benchmarks.figures import Figure, bounded, compared, long_runs, stated
from benchmarks.objects import RATE
from benchmarks.repair import installed_agent
from requorum.model import changes
from requorum_agent.agent import SLOWEST
from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.waiting import wait_for

# Just over three pieces, so that the writes meet their share of uploads.
_STEADY, _FLAT_OUT = 31, 6
_A_ROUND = SLOWEST + 1


class _Write(NamedTuple):
    sent: float
    answered: float
    revision: int


def measure() -> Iterator[Figure]:
    slowest: dict[bool, list[float]] = {False: [], True: []}
    most: dict[bool, list[float]] = {False: [], True: []}
    shares: dict[bool, list[float]] = {False: [], True: []}
    lags = []
    options = {**database.options(), **stopwatch.BUILT}
    with installed_agent() as python, Sandbox(agent_python=python, **options) as sandbox:
        # A file that is still growing would slow the first side.
        _write(sandbox, 2 * _FLAT_OUT, 0)
        # Each side goes first in turn, as the machine's speed drifts. The last one has backup on.
        pairs = [(run % 2 == 1, run % 2 == 0) for run in reversed(range(long_runs()))]
        for is_on in chain(*pairs):
            _switch(sandbox, is_on)
            with trace.profiled():
                began, steady = time.time(), _write(sandbox, _STEADY, RATE)
                trace.show(sandbox, f"{RATE} writes a second", began, time.time() - began)
            took = [1000 * (each.answered - each.sent) for each in steady]
            slowest[is_on].append(quantiles(took, n=100)[-1])
            lags += [_longest_lag(sandbox, steady)] if is_on else []
            if trace.is_on:
                _show_the_slowest(sandbox, steady)
            with processor.metered() as meter:
                most[is_on].append(len(_write(sandbox, _FLAT_OUT, 0)) / _FLAT_OUT)
                used = meter.read()
            shares[is_on].append(
                100 * (used[processor.AGENTS] + used[processor.AWS]) / used.total()
            )
            print(
                f"  {is_on=}: {slowest[is_on][-1]:.1f} ms, {most[is_on][-1]:.0f}/s", file=sys.stderr
            )
        _longest_lag(sandbox, _write(sandbox, 1, RATE))
        time.sleep(_A_ROUND)
        resting = [memory.of(sandbox.machine(slot).pid("agent")).now for slot in sandbox.slots]
    name = "continuous backup"
    yield bounded(f"{name} at {RATE} writes a second: longest lag", "s", [max(lags)], 15)
    yield compared(
        f"{name} at that rate: 99th percentile", "ms", slowest[True], slowest[False], 1.05
    )
    rate = compared(f"{name}: most writes a second", "1/s", most[True], most[False], 1)
    yield rate.but(target="at least 0.95x", met=(rate.ratio or 0) >= 0.95)
    # Unlike those two, it does not vary with the machine's speed.
    yield stated(
        f"{name}: agents' and AWS's share of the processor then", "%", shares[True], shares[False]
    )
    yield bounded(f"{name}: the agent at rest afterwards", "MB", [max(resting)], 80)


def _switch(sandbox: Sandbox, is_on: bool) -> None:
    """Each side begins with an empty history, and with no shipper that has to catch up."""
    revision = sandbox.etcd().status("a").revision
    sandbox.etcd()("compact", "--physical", "--command-timeout=60s", str(revision))
    sandbox.configure(snapshots={"continuous": is_on})
    snapshot.take(sandbox)
    sandbox.sweep()
    time.sleep(_A_ROUND)


def _write(sandbox: Sandbox, seconds: float, rate: float) -> list[_Write]:
    client = stopwatch.client_arguments(sandbox, sandbox.machine(sandbox.health().leader))
    given = map(str, (json.dumps(client), seconds, rate))
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.writer", *given])
    return [_Write(*each) for each in json.loads(output)]


def _stored(sandbox: Sandbox) -> list[tuple[float, int]]:
    """When each piece reached S3, and its revision."""
    calls = sandbox.cloud.calls.list(Match("s3", "PutObject", where=lambda c: not c.error))
    found = ((call.at, changes.described(call.params["Key"])) for call in calls)
    return [(at, piece.revision) for at, piece in found if piece]


def _show_the_slowest(sandbox: Sandbox, writes: list[_Write]) -> None:
    began = min(each.sent for each in writes)
    slowest = sorted(writes, key=lambda each: each.sent - each.answered)[: len(writes) // 100]
    by_second = sorted(Counter(int(each.sent - began) for each in slowest).items())
    pieces = [round(at - began, 1) for at, _ in _stored(sandbox) if at > began]
    print(f"    slowest 1%, by second: {dict(by_second)}; pieces at {pieces}", file=sys.stderr)


def _longest_lag(sandbox: Sandbox, writes: list[_Write]) -> float:
    """From a write's answer until S3 has a piece that reaches its revision."""
    stored = partial(_stored, sandbox)
    last = max(each.revision for each in writes)
    wait_for(lambda: any(revision >= last for _, revision in stored()), "the last write's piece")
    known = stored()
    return max(min(at for at, r in known if r >= w.revision) - w.answered for w in writes)
