"""Repairs and snapshots at 200 MB and 2 GB, with and without AWS's delays."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from benchmarks import database, delays, snapshot, stalls, stopwatch
from benchmarks.figures import Figure, bounded, compared, long_runs, stated
from benchmarks.losses import FROM_SNAPSHOT, FROM_SURVIVOR, WAYS, Losses, Run, hand_over
from benchmarks.repair import installed_agent
from requorum.model.config import Timers
from requorum_sandbox.sandbox import Sandbox

SMALL, LARGE = 200, 2000
_NAMES = {SMALL: "200 MB", LARGE: "2 GB"}

# By the way of repair, and whether AWS has its delays.
Runs = dict[tuple[str, bool], list[Run]]


@dataclass
class _AtSize:
    ours: Runs = field(default_factory=lambda: defaultdict(list))
    theirs: Runs = field(default_factory=lambda: defaultdict(list))
    snapshots: list[float] = field(default_factory=list)
    saves: list[float] = field(default_factory=list)
    stalls: list[Figure] = field(default_factory=list)
    # The peak of each function, in MB.
    functions: dict[str, float] = field(default_factory=dict)

    @property
    def agents(self) -> list[Run]:
        return [run for runs in self.ours.values() for run in runs]


def measure() -> Iterator[Figure]:
    small = _at(SMALL)
    yield from _repairs(SMALL, small)
    yield from _first_learner(small)
    large = _at(LARGE)
    yield from _repairs(LARGE, large)
    for way in WAYS:
        times = (_seconds(each.ours[way, False]) for each in (large, small))
        yield compared(f"{way}: 2 GB against 200 MB", "s", next(times), next(times), LARGE / SMALL)
    yield compared("snapshot at 2 GB, with its check", "s", large.snapshots, large.saves, 1)
    yield bounded("snapshot of 8 GB, at that rate", "s", [4 * median(large.snapshots)], 900)
    yield from large.stalls
    yield from _memory(small, large)


def _at(megabytes: int) -> _AtSize:
    found, options = _AtSize(), {**database.options(), **stopwatch.BUILT}
    # A restore leaves a short log, so the recoveries go first: then both sides resume on the like.
    ways = sorted(WAYS, key=lambda way: way not in (FROM_SURVIVOR, FROM_SNAPSHOT))
    cases = [(way, slow) for slow in (False, True) for way in ways for _ in range(long_runs())]
    with installed_agent() as python, Sandbox(agent_python=python, **options) as sandbox:
        # Until then requorum would wait for resolvers to forget that the names did not exist.
        named_at = time.time() + Timers().name_wait
        keys = database.fill(sandbox, megabytes * database.MB)
        # The first one also brings the members' files into memory, for both sides.
        losses = Losses(sandbox, keys, snapshot.take(sandbox))
        found.snapshots, found.saves = snapshot.beside_etcdctl(sandbox, losses.snapshot)
        if megabytes == LARGE:
            found.stalls = list(stalls.of_a_snapshot(sandbox, _NAMES[megabytes]))
            snapshot.thin_out(sandbox, losses.snapshot)
        sandbox.configure(timers=None)
        time.sleep(max(named_at - time.time(), 0))
        around: dict[bool, Callable[[], stopwatch.Span]] = {
            False: stopwatch.at_once,
            True: partial(delays.like_ec2, sandbox),
        }
        for way, slow in cases:
            found.ours[way, slow].append(losses.by_requorum(way, around[slow]))
        for call in sandbox.cloud.functions.invocations():
            peak = max(found.functions.get(call.function, 0), call.max_memory_mb or 0)
            found.functions[call.function] = peak
        hand_over(sandbox)
        for way, slow in cases:
            found.theirs[way, slow].append(losses.by_script(way, around[slow]))
    return found


def _seconds(runs: list[Run]) -> list[float]:
    return [run.seconds for run in runs]


def _repairs(megabytes: int, found: _AtSize) -> Iterator[Figure]:
    for (way, slow), runs in found.ours.items():
        name = f"{way} at {_NAMES[megabytes]}" + ", with delays" * slow
        ours, theirs = _seconds(runs), _seconds(found.theirs[way, slow])
        if slow or megabytes == LARGE:
            yield compared(name, "s", ours, theirs, 1.1 if slow else 1.3)
        else:
            yield stated(name, "s", ours, theirs)


def _first_learner(found: _AtSize) -> Iterator[Figure]:
    ways = [(way, False) for way in (FROM_SURVIVOR, FROM_SNAPSHOT)]
    slowest = max(run.first_learner for way in ways for run in found.ours[way])
    theirs = [run.first_learner for way in ways for run in found.theirs[way]]
    figure = stated("restored member to a second that serves, slowest run", "s", [slowest], theirs)
    yield figure.but(target="no wait of 7 s", met=slowest < 7)


def _memory(small: _AtSize, large: _AtSize) -> Iterator[Figure]:
    peaks = [[max(run.agent_peak for run in each.agents)] for each in (large, small)]
    yield compared("the agent's peak memory: 2 GB against 200 MB", "MB", peaks[0], peaks[1], 1.1)
    resting = max(run.agent_at_rest for run in (*small.agents, *large.agents))
    yield bounded("the agent at rest after a repair, the largest", "MB", [resting], 80)
    for function, peak in sorted(large.functions.items()):
        name = f"peak memory of {function}: 2 GB against 200 MB"
        yield compared(name, "MB", [peak], [small.functions[function]], 1.1)
