"""Where one member's backups come from and go to."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from isal import isal_zlib

from requorum.model import changes, pieces
from requorum.model.base import EtcdId
from requorum.model.changes import Mark
from requorum_agent.backups.requests import Entry
from requorum_agent.ports import Objects


@dataclass(frozen=True)
class Place:
    bucket: str
    cluster: str
    etcd: str
    cluster_id: EtcdId
    member_id: EtcdId
    volume_id: str
    # The folder `member` on that volume.
    member: Path

    @property
    def database(self) -> Path:
        return self.member / "snap" / "db"

    def store(
        self,
        objects: Objects,
        prefix: str,
        entries: list[Entry],
        end: Mark,
        version: str | None,
        marks: Sequence[Mark] = (),
        pause: Callable[[], object] = lambda: None,
    ) -> None:
        first = end.applied - len(entries) + 1
        head = pieces.Head(
            cluster_id=self.cluster_id, first=first, version=version, marks=tuple(marks)
        )
        # The same format as zlib's, for a quarter of the master's processor time.
        requests = [entry.request for entry in entries]
        content, size = pieces.pack(head, requests, pause, isal_zlib.compressobj)
        key = changes.key_of(prefix, self.member_id, first, entries[-1].term, end, size)
        objects.upload(self.bucket, key, content)


class Ended(Exception):
    pass


class Leave:
    """A job's leave to read the volume. An open file would fail an unmount."""

    def __init__(self) -> None:
        self._ended = threading.Event()
        self._reading = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._reading:
            if self._ended.is_set():
                raise Ended
            yield

    def rest(self, seconds: float) -> None:
        if self._ended.wait(seconds):
            raise Ended

    def end(self, patience: float) -> None:
        """A read that hangs on a failed disk must not hold up a stop."""
        self._ended.set()
        if self._reading.acquire(timeout=patience):
            self._reading.release()
