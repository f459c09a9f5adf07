"""What a cluster's clients feel of a snapshot, whose check has each member hash its data."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import grpc
from etcd3.exceptions import Etcd3Exception

from benchmarks import stopwatch
from benchmarks.figures import Figure, bounded, noted
from requorum_sandbox.sandbox import Sandbox

_BETWEEN_WRITES = 0.02


def of_a_snapshot(sandbox: Sandbox, size: str) -> Iterator[Figure]:
    """Each member has a writer of its own, as each has an API server under kubeadm."""
    answers: dict[str, list[float]] = defaultdict(list)

    def write(slot: str, etcd: Any) -> None:
        with suppress(grpc.RpcError, Etcd3Exception):
            etcd.put(f"/stalls/{slot}", "")
            answers[slot].append(time.time())

    with ExitStack() as stack:
        for slot in sandbox.slots:
            etcd = stack.enter_context(stopwatch.client(sandbox, slot))
            stack.enter_context(stopwatch.every(_BETWEEN_WRITES, partial(write, slot, etcd)))
        began = time.time()
        # One that ends up unchecked counts too.
        if error := sandbox.cloud.functions.invoke("snapshot", {"cluster": sandbox.name}).error:
            raise RuntimeError(f"the snapshot failed: {error}")
        ends = began, time.time()

    def longest(*slots: str) -> float:
        moments = sorted(chain(ends, *(answers[slot] for slot in slots)))
        return max(later - one for one, later in pairwise(moments))

    name = f"snapshot at {size}: longest that"
    yield noted(f"{name} one member takes no write", "s", [max(map(longest, sandbox.slots))])
    yield bounded(f"{name} no member does", "s", [longest(*sandbox.slots)], 1)
