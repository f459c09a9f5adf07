"""Seeing the moment at which etcd's state changes, with a client that is not the product's."""

import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import etcd3
import grpc

from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.hardware import Machine
from requorum_sandbox.options import DOMAIN
from requorum_sandbox.sandbox import Sandbox

# The functions from `sam build`, on Lambda's Python. Only events wake them.
BUILT: dict[str, Any] = {"deploy": {"runtime": "built"}, "schedules": False}
BY_FUNCTIONS = Match(where=lambda call: not call.principal.startswith("i-"))
# etcd refuses to add a member until every link between voters is five seconds old.
LINKS_SETTLE = 6
_POLL = 0.005
_DEADLINE = 900

_failures: list[BaseException] = []

T = TypeVar("T")
Span = AbstractContextManager[None]
at_once: Callable[[], Span] = nullcontext


def host(slot: str) -> str:
    return f"etcd-{slot}.{DOMAIN}"


def client_arguments(sandbox: Sandbox, machine: Machine) -> dict[str, Any]:
    files = sandbox.etcd().variables
    return {
        "host": machine.instance.private_ip,
        "ca_cert": files["ETCDCTL_CACERT"],
        "cert_cert": files["ETCDCTL_CERT"],
        "cert_key": files["ETCDCTL_KEY"],
        "timeout": 2,
        "grpc_options": [
            ("grpc.use_local_subchannel_pool", 1),
            # Or a member that has just begun to serve would be seen seconds late.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 100),
        ],
    }


@contextmanager
def client(sandbox: Sandbox, who: str) -> Iterator[Any]:
    made = etcd3.client(**client_arguments(sandbox, sandbox.machine(who)))
    try:
        yield made
    finally:
        made.close()


def outcome(attempt: Callable[[], T], pause: float = _POLL) -> T:
    """The first true thing that `attempt` returns, rather than failing."""
    began = time.time()
    while (waited := time.time() - began) < _DEADLINE:
        if _failures:
            raise RuntimeError("the script has failed") from _failures[0]
        with suppress(OSError, grpc.RpcError, etcd3.exceptions.Etcd3Exception):
            if result := attempt():
                return result
        # A long wait is measured to a part in 300, and takes little of the processor.
        time.sleep(max(pause, waited / 300))
    raise TimeoutError(f"nothing happened in {_DEADLINE} s")


def moment(happened: Callable[[], object], pause: float = _POLL) -> float:
    outcome(happened, pause)
    return time.time()


@contextmanager
def beside(work: Callable[[], object]) -> Iterator[None]:
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        # The wait for what it was to bring about would hide the cause for a long time.
        done.add_done_callback(lambda _: _failures.extend(filter(None, [done.exception()])))
        yield
        done.result()


@contextmanager
def every(seconds: float, work: Callable[[], object]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            work()

    with beside(repeat):
        try:
            yield
        finally:
            ended.set()


def moments_of_serving(sandbox: Sandbox, machines: Collection[Machine]) -> list[float]:
    with ThreadPoolExecutor(len(machines)) as pool:
        return list(pool.map(partial(moment_of_serving, sandbox), machines))


def moment_of_serving(sandbox: Sandbox, machine: Machine) -> float:
    """Only a voter that is part of a quorum answers a linearizable read."""

    def listens() -> bool:
        with socket.create_connection((machine.instance.private_ip, 2379), 1):
            return True

    moment(listens)
    with client(sandbox, machine.id) as etcd:
        return moment(lambda: etcd.get("/"))


def moment_of_boot(sandbox: Sandbox) -> tuple[float, Machine]:
    """Let the group launch the replacement that was held back."""
    boot, booted = sandbox.hardware.boot, []

    def noted(instance: Any) -> None:
        boot(instance)
        booted.append((time.time(), sandbox.hardware.machines[instance.id]))

    setattr(sandbox.hardware, "boot", noted)  # noqa: B010
    try:
        sandbox.cloud.launches.release()
        moment(lambda: booted)
    finally:
        delattr(sandbox.hardware, "boot")
    return booted[0]


def follower(sandbox: Sandbox) -> tuple[str, str]:
    """A slot that does not lead, so that no election is timed, and the slot that does."""
    health = sandbox.wait_until_healthy(_DEADLINE)
    return max(health.members.keys() - {health.leader}), health.leader
