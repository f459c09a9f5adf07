"""Which programs use the processor, by sampling every process in the sandbox's namespace."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks import stopwatch

AGENTS, AWS = "agents", "AWS and the stopwatch"
_EVERY = 0.2
_TICK = 1 / os.sysconf("SC_CLK_TCK")
_FUNCTION = re.compile(rb"AWS_LAMBDA_FUNCTION_NAME=requorum-([\w-]+)")


class Meter:
    """Of a process that ends, it misses the time since the last `sample`."""

    def __init__(self) -> None:
        self._before = _sample()
        self._last = dict(self._before)

    def read(self) -> Counter[str]:
        """Seconds by program."""
        ticks: Counter[str] = Counter()
        for pid, (name, used) in (self._last | _sample()).items():
            ticks[name] += used - self._before.get(pid, ("", 0))[1]
        return Counter({name: count * _TICK for name, count in ticks.items()})

    def sample(self) -> None:
        self._last = self._last | _sample()


@contextmanager
def metered() -> Iterator[Meter]:
    meter = Meter()
    with stopwatch.every(_EVERY, meter.sample):
        yield meter


def _sample() -> dict[int, tuple[str, int]]:
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, rest = (process / "stat").read_text().partition("(")[2].rpartition(")")
            found[int(process.name)] = _name(process, name), sum(map(int, rest.split()[11:13]))
    return found


def _name(process: Path, program: str) -> str:
    if int(process.name) == os.getpid():
        return AWS
    if not program.startswith("python"):
        return program
    if not (command := (process / "cmdline").read_bytes()):
        raise ProcessLookupError("it is ending, and its last sample stands")
    if b"benchmarks.writer" in command:
        return "the writer"
    function = _FUNCTION.search((process / "environ").read_bytes())
    return function[1].decode() if function else AGENTS
