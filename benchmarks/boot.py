"""The calls that it takes to wait for a slow boot."""

import time
from collections.abc import Iterator

from benchmarks import stopwatch
from benchmarks.figures import Figure, bounded
from requorum_sandbox.sandbox import Sandbox

_SECONDS = 120


def measure() -> Iterator[Figure]:
    with Sandbox(**stopwatch.BUILT) as sandbox:
        sandbox.cloud.launches.hold()
        sandbox.terminate("c")
        sandbox.settle()
        with sandbox.withheld("agent"):
            first = len(sandbox.cloud.calls)
            stopwatch.moment_of_boot(sandbox)
            for _ in range(_SECONDS // 60):
                time.sleep(30)
                sandbox.sweep(wait=False)
                time.sleep(30)
            calls = sandbox.cloud.calls.list(stopwatch.BY_FUNCTIONS, first)
        sandbox.wait_until_healthy()
    own = sum(call.service == "dynamodb" for call in calls)
    name = f"waiting for a boot of {_SECONDS} s"
    yield bounded(f"{name}: its own table", "calls", [own], 5 * _SECONDS)
    yield bounded(f"{name}: all other APIs", "calls", [len(calls) - own], _SECONDS)
