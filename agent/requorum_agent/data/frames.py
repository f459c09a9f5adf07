"""The records in one segment of etcd's write-ahead log.

A frame is an 8-byte little-endian length, with the padding in its top byte, and then a protobuf
record {type 1, crc 2, data 3}. Each CRC covers the data of every record so far.
"""

import errno
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

METADATA, ENTRY, STATE, CRC, SNAPSHOT = 1, 2, 3, 4, 5
# The kinds of an entry, and of a configuration change.
NORMAL, CONFIGURATION_CHANGE = 0, 1
ADD_VOTER, REMOVE_MEMBER = 0, 1
SECTOR = 512
# Far above etcd's largest request, and low enough that a damaged length allocates little.
_MAX_RECORD = 64 << 20
_WINDOW = 1 << 20
# The frame's length, and the record's type, CRC and size.
_LONGEST_HEAD = 22
_LENGTH = struct.Struct("<I3xB")
_NUMBER = rb"([\x80-\xff]{0,4}[\x00-\x7f])"
_HEAD = re.compile(
    rb"(.{4}\x00{3}[\x00\x81-\x87])\x08([\x01-\x7f])\x10%b(?:\x1a%b)?" % (_NUMBER, _NUMBER),
    re.DOTALL,
)
_ENTRY_START = re.compile(rb"\x08\x02\x10")


class Damaged(Exception):
    pass


class Unfamiliar(Damaged):
    """Its checksum is right, so this is what etcd wrote, in a form that is not known here."""


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where the next thing starts."""
    value = shift = 0
    for byte in data[at : at + 10]:
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & (2**64 - 1), at
        shift += 7
    raise Damaged("a number is cut short")


def numbers(data: bytes, count: int) -> list[int]:
    """A message's leading numeric fields, which come in order. From 3.7, a 0 may be left out."""
    values, at = [], 0
    for field in range(1, count + 1):
        value = 0
        if at < len(data) and data[at] == field << 3:
            value, at = varint(data, at + 1)
        values.append(value)
    return values


def fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The number and the content of each field that is not a number."""
    at = 0
    while at < len(data):
        tag, at = varint(data, at)
        size, at = varint(data, at)
        if tag & 7 == 2:
            yield tag >> 3, data[at : (at := at + size)]
        elif tag & 7:
            raise Unfamiliar(f"a message has a field of type {tag & 7}")


def encode_field(field: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _encode(field << 3) + _encode(value)
    return _encode(field << 3 | 2) + _encode(len(value)) + value


def encode_numbers(*values: int) -> bytes:
    return b"".join(bytes([field << 3]) + _encode(value) for field, value in enumerate(values, 1))


def encode_message(*values: int, data: bytes) -> bytes:
    """Numeric fields, and then one of bytes."""
    last = bytes([(len(values) + 1) << 3 | 2]) + _encode(len(data)) + data
    return encode_numbers(*values) + (last if data else b"")


def encode_frame(kind: int, crc: int, data: bytes) -> bytes:
    record = encode_message(kind, crc, data=data)
    padding = -len(record) % 8
    length = len(record) | ((0x80 | padding) << 56 if padding else 0)
    return length.to_bytes(8, "little") + record + bytes(padding)


def extend(crc: int, data: bytes) -> int:
    return int(google_crc32c.extend(crc, data))


class Segment:
    """A segment's bytes from `start` on, read a window at a time. Offsets are the file's own."""

    def __init__(self, path: Path, start: int = 0, limit: int | None = None) -> None:
        with path.open("rb", buffering=0) as file:
            self.size = os.fstat(file.fileno()).st_size
            # Most of the last segment is space that etcd reserved and has not written.
            end = _end_of_data(file.fileno(), start) if limit is None else start + limit
            # The last record may end in zeros that a sparse copy has made part of a hole.
            self._end = start + min(end - start + (SECTOR if limit is None else 0), 4 * _MAX_RECORD)
        self._path = path
        self._load(start, _WINDOW)
        # Where the verified records end, and the CRC there. None until the first record sets it.
        self.offset = start
        self.crc: int | None = None

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record's type and data, up to the first one that does not verify."""
        yield from self._in_the_window()
        while self._slide():
            yield from self._in_the_window()

    def _load(self, start: int, size: int) -> None:
        size = max(min(size, self._end - start), 0)
        with self._path.open("rb", buffering=0) as file:
            self._start, self._bytes = start, os.pread(file.fileno(), size, start)
        if len(self._bytes) < size:
            self._end = start + len(self._bytes)

    def _slide(self) -> bool:
        """False if the window has all that there is of the record at `offset`."""
        needed = max(self.next_size(), _LONGEST_HEAD)
        if self._start + len(self._bytes) >= min(self.offset + needed, self._end):
            return False
        self._load(self.offset, max(needed, _WINDOW))
        return True

    def _in_the_window(self) -> Iterator[tuple[int, bytes]]:
        while record := self._record(self.offset):
            kind, crc, data, end = record
            if self.crc is None:
                if kind != CRC:
                    return
            elif crc != (self.crc if kind == CRC else extend(self.crc, data)):
                return
            self.offset, self.crc = end, crc
            yield kind, data

    def next_size(self) -> int:
        """Of the frame at `offset`, as far as it can be believed."""
        length, padding = self._length(self.offset)
        return 8 + min(length, _MAX_RECORD) + padding

    def ends_cleanly(self) -> bool:
        for start in range(self.offset, self._end, _WINDOW):
            self._load(start, _WINDOW)
            if self._bytes != bytes(len(self._bytes)):
                return False
        return True

    def is_torn(self) -> bool:
        """Whether the rest is what a crash leaves of a write that was never acknowledged."""
        self._load(self.offset, self._end - self.offset)
        return (self._has_unwritten_sector() or self._overruns()) and not self._synced_later()

    def _overruns(self) -> bool:
        """A segment's last write goes past the room reserved for it, so a full disk cuts it off."""
        length, padding = self._length(self.offset)
        if self.offset + 8 + length + padding <= self.size or length > _MAX_RECORD:
            return False
        if (head := _HEAD.match(self._bytes, self.offset - self._start)) and head[4]:
            # A length that is itself damaged disagrees with the one inside the record.
            return self._start + head.end() + _small(head[4]) == self.offset + 8 + length
        return self.size - self.offset < _LONGEST_HEAD

    def _has_unwritten_sector(self) -> bool:
        length, padding = self._length(self.offset)
        if length == 0:
            return padding == 0
        at, end = self.offset + 8, self.offset + 8 + length + padding
        if length > _MAX_RECORD or end > self.size:
            return False
        while at < end:
            boundary = min(end, at - at % SECTOR + SECTOR)
            if not any(self._slice(at, boundary)):
                return True
            at = boundary
        return False

    def _synced_later(self) -> bool:
        # etcd syncs after entries and their state, before it writes anything else. So an entry,
        # a state and one more record prove that all before them had reached the disk.
        resume = self.offset + 8
        for match in _ENTRY_START.finditer(self._bytes, self.offset - self._start):
            at = self._start + match.start() - 8
            if at < resume or at % 8 or not (record := self._record(at)):
                continue
            kind, crc, _, resume = record
            while (record := self._record(resume)) and record[1] == extend(crc, record[2]):
                if kind == STATE:
                    return True
                kind, crc, _, resume = record
        return False

    def _length(self, at: int) -> tuple[int, int]:
        field = int.from_bytes(self._slice(at, at + 8), "little")
        return field & (2**56 - 1), (field >> 56) & 7 if field >> 63 else 0

    def _record(self, at: int) -> tuple[int, int, bytes, int] | None:
        # This runs up to a million times for one segment, hence one pattern and few calls.
        inner = at - self._start
        if (head := _HEAD.match(self._bytes, inner)) is None:
            return None
        field, kind, crc, size = head.groups()
        length, padding = _LENGTH.unpack(field)
        start, stop = head.end(), inner + 8 + length
        end = self._start + stop + (padding & 7)
        if length > _MAX_RECORD or end > self.size or end % 8:
            return None
        if start + (_small(size) if size else 0) != stop:
            # After a record with no data, the pattern may have run on into the next frame.
            return (kind[0], _small(crc), b"", end) if head.end(3) == stop else None
        return kind[0], _small(crc), self._bytes[start:stop].ljust(stop - start, b"\0"), end

    def _slice(self, start: int, end: int) -> bytes:
        return self._bytes[start - self._start : end - self._start].ljust(end - start, b"\0")


def _small(encoded: bytes) -> int:
    """A varint of at most five bytes."""
    raw = int.from_bytes(encoded, "little")
    low = raw & 0x7F | raw >> 1 & 0x3F80 | raw >> 2 & 0x1FC000
    return low | raw >> 3 & 0xFE00000 | raw >> 4 & 0x7F0000000


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _end_of_data(descriptor: int, start: int) -> int:
    end = start
    while True:
        try:
            end = os.lseek(descriptor, os.lseek(descriptor, end, os.SEEK_DATA), os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return end
            raise
