"""A client that keeps writing, and knows which of its writes were acknowledged."""

import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count, pairwise
from typing import Literal, Self

from requorum_sandbox import namespaces
from requorum_sandbox.errors import SandboxError
from requorum_sandbox.processes import bare_environment
from requorum_sandbox.waiting import wait_for

_serial = count(1)


class Writer:
    """As a context manager it waits for a first write, and on leaving for one more."""

    def __init__(
        self,
        kind: Literal["etcd", "kubernetes"],
        network: int,
        variables: Mapping[str, str],
        endpoints: Callable[[], Sequence[str]],
        read: Callable[[str], Mapping[str, str]],
    ) -> None:
        self.prefix = f"writer{next(_serial)}-"
        # The number of each acknowledged write, and the time.monotonic() of its reply.
        self.acknowledged: list[tuple[int, float]] = []
        self._endpoints = endpoints
        self._read = read
        with namespaces.inside(network):
            self._process = subprocess.Popen(
                [sys.executable, "-m", "requorum_sandbox.writer_process", kind, self.prefix],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**bare_environment(), **variables},
                text=True,
                bufsize=1,
                start_new_session=True,
            )
        self._listener = threading.Thread(target=self._listen, name="writer", daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        self.wait_for_writes()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            # A stall that is still going on has no length yet.
            if error is None and self._process.poll() is None:
                self.wait_for_writes()
        finally:
            self.stop()

    def wait_for_writes(self, more: int = 1) -> None:
        goal = len(self.acknowledged) + more
        wait_for(lambda: len(self.acknowledged) >= goal, "a write to be acknowledged", pause=0.05)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._listener.join()

    @property
    def longest_stall(self) -> float:
        """The most seconds between two acknowledgements."""
        if len(self.acknowledged) < 2:
            raise SandboxError("Fewer than two writes were acknowledged.")
        return max(later - earlier for (_, earlier), (_, later) in pairwise(self.acknowledged))

    def lost(self) -> list[int]:
        """The acknowledged writes that etcdctl or kubectl cannot read back."""
        numbers = [number for number, _ in self.acknowledged]
        if not numbers:
            raise SandboxError("No write was acknowledged, so there is nothing to check.")
        (stored,) = wait_for(lambda: (self._read(self.prefix),), "the writes to be readable")
        return [n for n in numbers if stored.get(f"{self.prefix}{n}") != str(n)]

    def _listen(self) -> None:
        orders, news = self._process.stdin, self._process.stdout
        assert orders and news
        turns = count()
        with suppress(BrokenPipeError), orders, news:
            for line in news:
                if line.startswith("ack"):
                    _, number, at = line.split()
                    self.acknowledged.append((int(number), float(at)))
                else:
                    endpoints = self._endpoints()
                    print(endpoints[next(turns) % len(endpoints)], file=orders)
