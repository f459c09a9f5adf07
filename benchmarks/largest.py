"""Each repair once at 8 GB, with the default timers and volumes. It needs root and 70 GB."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from benchmarks import database, stalls, stopwatch, volumes
from benchmarks.figures import Figure, bounded
from benchmarks.losses import FROM_SNAPSHOT, FROM_SURVIVOR, REPLACE, RESUME, Losses
from benchmarks.repair import installed_agent
from requorum.model.config import Timers, VolumeConfig
from requorum.model.mail import LOG_BYTES
from requorum.model.snapshot_keys import UNCHECKED
from requorum_sandbox.sandbox import Sandbox

SIZE = 8000 * database.MB
_GIB = VolumeConfig.model_fields["size"].default


def measure() -> Iterator[Figure]:
    options = {**database.options(), **stopwatch.BUILT}
    with (
        volumes.of_size(_GIB),
        installed_agent() as python,
        Sandbox(agent_python=python, **options) as sandbox,
    ):
        losses = Losses(sandbox, database.fill(sandbox, SIZE))
        sandbox.configure(timers=None)
        # A run that waits for over a minute is kept going by the sweep.
        swept = partial(stopwatch.every, 60, partial(sandbox.sweep, wait=False))
        free: list[int] = []
        with stopwatch.every(0.5, partial(_note_room, sandbox, free)):
            for way in (RESUME, REPLACE, FROM_SURVIVOR, FROM_SNAPSHOT):
                run = losses.by_requorum(way, swept)
                yield bounded(f"{way} at 8 GB", "s", [run.seconds], Timers().start_wait)
                yield bounded("the agent at rest after it", "MB", [run.agent_at_rest], 80)
        yield from stalls.of_a_snapshot(sandbox, "8 GB")
        journal = sandbox.journal()
        holds = [e for e in journal if e.kind == "hold" and e.code != "quorum-lost"]
        yield bounded("holds at 8 GB, other than quorum-lost", "holds", [len(holds)], 0)
        room = bounded("least room on a volume at 8 GB", "GiB", [min(free) / 2**30], _GIB)
        yield room.but(target="room for etcd's log", met=min(free) >= LOG_BYTES)
        taken = [entry for entry in journal if entry.kind == "snapshot"]
        slowest = max(entry.seconds or 0 for entry in taken)
        yield bounded("slowest snapshot at 8 GB, after its check", "s", [slowest], 900)
        for entry in taken:
            print(f"  {entry.text}", file=sys.stderr)
        unchecked = sum(UNCHECKED in entry.text for entry in taken)
        yield bounded(f"of {len(taken)} snapshots, those unchecked", "", [unchecked], 0)


def _note_room(sandbox: Sandbox, free: list[int]) -> None:
    for volume in sandbox.volume_path("").glob("vol-*"):
        with suppress(FileNotFoundError):
            free.append(shutil.disk_usage(volume).free)
