"""A new member that waits for an answer which cannot come.

As it starts, etcd sends its name through the log, and serves once it has applied that entry. If
the leader applies the entry before it copies its database for the new member, the member never
sees the entry. It asks again only after seven seconds, or as soon as it is started again.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from requorum.model.base import EtcdId, Time
from requorum_agent.data import backend, frames, wal
from requorum_agent.data.disk import MEMBER
from requorum_agent.data.frames import Damaged
from requorum_agent.host import Mount

# A member that takes longer to get the database is about to ask again, and would load it twice.
WORTH_IT_FOR = 3
_MAX_SNAP_BYTES = 1 << 20


class Unheard:
    def __init__(self, now: Callable[[], Time]) -> None:
        self._now = now
        # No later than each one's start, so that one which serves by now is never taken to wait.
        self._started: dict[EtcdId, Time] = {}

    def note_join(self, member_id: EtcdId) -> None:
        self._started[member_id] = self._now()

    def note_not_running(self, member_id: EtcdId) -> None:
        if member_id in self._started:
            self.note_join(member_id)

    def is_waiting(self, mount: Mount, member_id: EtcdId) -> bool:
        """True at most once for a join."""
        started = self._started.pop(member_id, None)
        if started is None or self._now() - started > WORTH_IT_FOR:
            return False
        if was_sent_its_own_name(mount.path / MEMBER, member_id):
            return True
        self._started[member_id] = started
        return False


def was_sent_its_own_name(member: Path, member_id: EtcdId) -> bool:
    """Only once the leader's database is in place, so that a start needs nothing more."""
    named = rb'/members/%b/attributes"[^{}]*"Value":"\{\\"name\\"' % member_id.encode()
    with suppress(OSError, Damaged):
        if snap := wal.newest_snap_file(member):
            with snap.open("rb") as file:
                is_named = re.search(named, file.read(_MAX_SNAP_BYTES)) is not None
            index = wal.index_in(snap)
            is_in_place = backend.applied_index(member / "snap" / "db") >= index
            return is_named and is_in_place and _log_begins_after(member, index)
    return False


def _log_begins_after(member: Path, index: int) -> bool:
    """Otherwise the member has made that snapshot itself, and may well be serving."""
    for path in wal.segments(member):
        for kind, data in frames.Segment(path).records():
            if kind == frames.ENTRY:
                return frames.numbers(data, 3)[2] > index
    return True
