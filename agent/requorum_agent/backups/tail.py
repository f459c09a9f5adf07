"""Reading a member's log as it grows."""

from collections.abc import Iterator
from pathlib import Path

from requorum.model.pieces import FULL_BYTES
from requorum_agent.backups import requests
from requorum_agent.backups.requests import Entry
from requorum_agent.data import frames, wal
from requorum_agent.data.frames import Damaged, Segment

# About what Python needs for an entry beside its request.
_OVERHEAD = 100
_LEAST_READ, _MOST_READ = 4096, 256 << 10


class Tail:
    """The entries from `first` on. Those after `commit` may still be replaced by a new leader's.

    `first` leaps where the log lacks entries: it was purged, or the member was sent a snapshot.
    """

    def __init__(self, member: Path, after: int) -> None:
        self.first = after + 1
        self.entries: list[Entry] = []
        self.commit = after
        # The term and the index of the log's last entry, as far as it has been read.
        self.term = self.newest = 0
        self._member = member
        self._bytes = 0
        self._segment: Path | None = None
        self._offset = 0
        self._crc: int | None = None

    @property
    def last(self) -> int:
        return self.first + len(self.entries) - 1

    @property
    def is_full(self) -> bool:
        return self._bytes >= FULL_BYTES

    def read(self, *, to_the_end: bool = False) -> bool:
        """False if it has stopped early, because enough is waiting to be taken."""
        # Listed first: a segment that has a successor by now is complete when it is read.
        paths = wal.segments_from(self._member, self.first - 1)
        if self._segment:
            paths = [self._segment, *(p for p in wal.segments(self._member) if p > self._segment)]
        for path in paths:
            if not to_the_end and self._has_enough():
                return False
            for kind, data in self._records(path, is_complete=path != paths[-1]):
                self._note(kind, data)
                if not to_the_end and self._has_enough():
                    return False
        return True

    def _records(self, path: Path, *, is_complete: bool) -> Iterator[tuple[int, bytes]]:
        """A little at a time: most of the last segment is zeros, and most looks find nothing."""
        offset, window = self._offset if path == self._segment else 0, _LEAST_READ
        while True:
            segment = Segment(path, offset, window)
            segment.crc = self._crc
            for record in segment.records():
                self._segment, self._offset, self._crc = path, segment.offset, segment.crc
                yield record
            if segment.offset + segment.next_size() <= offset + window:
                break
            offset, window = segment.offset, max(min(4 * window, _MOST_READ), segment.next_size())
        end = segment.offset
        if is_complete and not Segment(path, end, segment.size - end).ends_cleanly():
            raise Damaged(f"{path.name} has a bad record at byte {end}")

    def head(self, last: int) -> list[Entry]:
        """The first entries, up to `last` or to what fills a piece."""
        entries, size = self._between(0, last), 0
        for count, entry in enumerate(entries):
            if size >= FULL_BYTES:
                return entries[:count]
            size += _OVERHEAD + len(entry.request)
        return entries

    def has_news(self, after: int, last: int) -> bool:
        return any(entry.is_news for entry in self._between(after, last))

    def drop(self, count: int) -> None:
        self._bytes -= _size(self.entries[:count])
        del self.entries[:count]
        self.first += count

    def _between(self, after: int, last: int) -> list[Entry]:
        return self.entries[max(after + 1 - self.first, 0) : max(last + 1 - self.first, 0)]

    def _has_enough(self) -> bool:
        return self.is_full and self.commit >= self.first

    def _note(self, kind: int, data: bytes) -> None:
        if kind == frames.ENTRY:
            index, entry = requests.entry(data)
            self.term, self.newest = entry.term, index
            if index <= (last := self.last):
                self._cut(max(index - self.first, 0))
            elif index > last + 1:
                self._leap(index)
            if index >= self.first:
                self.entries.append(entry)
                self._bytes += _OVERHEAD + len(entry.request)
        elif kind == frames.STATE:
            commit = frames.numbers(data, 3)[2]
            self.commit, self.newest = max(self.commit, commit), max(self.newest, commit)
        elif kind == frames.SNAPSHOT:
            index, term = frames.numbers(data, 2)
            if index >= self.newest:
                self.term, self.newest = term, index
            own = [entry.term for entry in self._between(index - 1, index)]
            if index >= self.first and own != [term]:
                # The leader's snapshot replaces whatever this member had not committed.
                self._leap(index + 1)

    def _cut(self, count: int) -> None:
        self._bytes -= _size(self.entries[count:])
        del self.entries[count:]

    def _leap(self, index: int) -> None:
        self._cut(0)
        self.first = index


def _size(entries: list[Entry]) -> int:
    return sum(_OVERHEAD + len(entry.request) for entry in entries)
