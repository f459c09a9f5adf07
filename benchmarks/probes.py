"""Observing a cluster in which several members are silent."""

import time
from collections.abc import Iterator
from contextlib import suppress

import etcd3

from benchmarks import stopwatch
from benchmarks.figures import RUNS, Figure, compared
from requorum_sandbox.sandbox import Sandbox


def measure() -> Iterator[Figure]:
    with Sandbox(masters=7, **stopwatch.BUILT) as sandbox:
        sandbox.operate("plan")
        silent = sandbox.slots[-3:]
        for slot in silent:
            sandbox.cut(slot, "functions")
        pairs = [(_plan(sandbox), _one_timeout(sandbox, silent[0])) for _ in range(RUNS)]
    ours, theirs = zip(*pairs, strict=True)
    yield compared("observing 7 members with 3 silent", "s", ours, theirs, 1.3)


def _plan(sandbox: Sandbox) -> float:
    """All of `requorum plan`'s work, of which observing is a part."""
    began = time.time()
    answer = sandbox.operate("plan")
    if answer["whole"]:
        raise RuntimeError("the silent members were heard")
    return time.time() - began


def _one_timeout(sandbox: Sandbox, slot: str) -> float:
    with stopwatch.client(sandbox, slot) as etcd:
        began = time.time()
        with suppress(etcd3.exceptions.ConnectionTimeoutError):
            etcd.status()
        return time.time() - began
