"""A hundred clusters in one stack: the simulation's worlds, on one clock and one set of limits."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any
from unittest import mock

from benchmarks.figures import RUNS, Figure, bounded, compared
from requorum.model.errors import Unavailable
from requorum.workflows.wake import Waker
from tests.simulation.model import stage
from tests.simulation.model.invocation import Invocation
from tests.simulation.model.world import World

# Burst, and calls a second. Auto Scaling publishes no limit, so it is given a fifth of EC2's burst.
_LIMITS = {
    "ec2 reads": (100, 20),
    "ec2 changes": (50, 5),
    "autoscaling": (20, 10),
    "route53": (50, 10),
}
# Reading a cluster's records takes up to three listings.
_COST = {"dns.records": 3}
_SDK_ATTEMPTS = 3
_WATCHED = 300


def _limit_of(call: str, changing: bool) -> str | None:
    service = call.partition(".")[0]
    ec2 = "ec2 changes" if changing else "ec2 reads"
    return {"compute": ec2, "scaling": "autoscaling", "dns": "route53"}.get(service)


@dataclass
class Account:
    rng: random.Random
    # By limit: the tokens left, and when that was.
    buckets: dict[str, tuple[float, float]] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)

    def admits(self, limit: str, now: float) -> bool:
        burst, refill = _LIMITS[limit]
        tokens, at = self.buckets.get(limit, (burst, now))
        tokens = min(burst, tokens + (now - at) * refill)
        self.buckets[limit] = (tokens - (tokens >= 1), now)
        self.calls[limit] += 1
        return tokens >= 1

    def invocations(self) -> type[Invocation]:
        account = self

        class Limited(Invocation):
            def call(self, name: str, changing: bool, *rest: Any, **options: Any) -> Any:
                if limit := _limit_of(name, changing):
                    for _ in range(_COST.get(name, 1)):
                        self._get_through(limit)
                return super().call(name, changing, *rest, **options)

            def _get_through(self, limit: str) -> None:
                """With botocore's standard retries."""
                for attempt in range(_SDK_ATTEMPTS):
                    if attempt:
                        self.sleep(account.rng.random() * 2 ** (attempt - 1))
                    if account.admits(limit, self.now()):
                        return
                raise Unavailable("Throttling: Rate exceeded")

        return Limited


class Fleet:
    def __init__(self, size: int, seed: int) -> None:
        self.account = Account(random.Random(seed))
        self.worlds = {f"c{n:03}": World.healthy(seed=1000 * seed + n) for n in range(size)}
        self.clock = next(iter(self.worlds.values())).clock
        for world in self.worlds.values():
            world.sweeps = False
            if world.clock is not self.clock:
                for at, _, action, arguments in sorted(world.clock._queue, key=lambda e: e[:2]):
                    self.clock.after(at - self.clock.now, action, *arguments)
                vars(world.clock).clear()
                world.clock.__dict__ = vars(self.clock)
        self.clock.after(30, self.clock.spawn, self._sweep)

    def _sweep(self) -> None:
        self.clock.after(60, self.clock.spawn, self._sweep)
        waker = Waker(lambda _: [], self._start_repair, lambda _: None, self.clock.sleep)
        waker.sweep(list(self.worlds), self.clock.now)

    def _start_repair(self, wake: Mapping[str, Any]) -> None:
        self.worlds[wake["cluster"]].wake(wake["cause"], skim=wake.get("skim", False))

    def run(self, seconds: float, losing: list[World]) -> list[float]:
        """How long each of the clusters that lose a master now takes to be whole again."""
        began, seconds_of = self.clock.now, {}
        with mock.patch.object(stage, "Invocation", self.account.invocations()):
            for number, world in enumerate(losing):
                world.terminate("c", lose_volume=number % 2 == 0)
            while self.clock.now < began + seconds:
                self.clock.run(0.25)
                for number, world in enumerate(losing):
                    if number not in seconds_of and world.defect() is None:
                        seconds_of[number] = self.clock.now - began
        for world in self.worlds.values():
            if world.promises.broken:
                world.fail(world.promises.broken[0])
        return list(seconds_of.values())


def _calls_for_losses(size: int, losses: int, seed: int) -> tuple[float, list[float]]:
    """The rate-limited calls beyond those of idle sweeps, per loss; and the repairs' times."""
    idle, fleet = Fleet(size, seed), Fleet(size, seed)
    idle.run(_WATCHED, [])
    times = fleet.run(_WATCHED, list(fleet.worlds.values())[:losses])
    return (fleet.account.calls.total() - idle.account.calls.total()) / losses, times


def _beside_trouble(seed: int) -> list[float]:
    fleet = Fleet(100, seed)
    worlds = list(fleet.worlds.values())
    worlds[-1].terminate("b", "c", lose_volume=True)
    worlds[-2].hide("a", "b", "c")
    return fleet.run(_WATCHED, worlds[:30])


def _idle_route53_share(seed: int) -> float:
    fleet = Fleet(100, seed)
    fleet.run(900, [])
    return 100 * fleet.account.calls["route53"] / 900 / _LIMITS["route53"][1]


def measure() -> Iterator[Figure]:
    seeds = range(RUNS)
    # Both ways of repair, as half of the thirty lose their volume.
    single = [_calls_for_losses(2, 2, seed)[0] for seed in seeds]
    calls, times = zip(*(_calls_for_losses(100, 30, seed) for seed in seeds), strict=True)
    fewest = min(map(len, times))
    yield Figure(
        "100 clusters, 30 lose a master: repaired", "clusters", fewest, 30, "all", fewest == 30
    )
    yield compared(
        "100 clusters: AWS calls for each loss, against a lone one", "calls", calls, single, 2
    )
    troubled = [median(_beside_trouble(seed)) for seed in seeds]
    name = "100 clusters: repair time beside a held and a silent cluster"
    yield compared(name, "s", troubled, map(median, times), 1.1)
    shares = map(_idle_route53_share, seeds)
    yield bounded("100 clusters: idle sweeps' share of Route 53's limit", "%", shares, 10)
