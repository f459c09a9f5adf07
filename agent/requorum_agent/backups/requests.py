"""The requests in the entries of etcd's log, as far as a backup has to tell them apart."""

import re
from typing import NamedTuple

from requorum_agent.data import frames
from requorum_agent.data.frames import encode_field

_ID, _TRANSACTION, _COMPACTION, _ALARM, _HEADER = 1, 6, 7, 10, 100
_READS = {3, 1012, 1013, 1102, 1106, 1107, 1202}
# The v2 store, and the members' names and versions, all of which a restore begins afresh.
_OF_THE_OLD_CLUSTER = {2, 1300, 1301, 1302, 9900}
# A normal entry's term, index and size, where its request is a put, a deletion or a transaction.
_A_WRITE = re.compile(
    rb"(?:\x08\x00)?\x10(N)\x18(N)\x22(N)(?=(?:\x08N)?[\x22\x2a\x32])".replace(
        b"N", rb"[\x80-\xff]{0,9}[\x00-\x7f]"
    )
)
WITNESS_KEY = b"\0requorum/witness"
# With auth on, only a user's request is applied, and not one from before a change of roles.
_AS_ROOT = encode_field(_HEADER, encode_field(2, b"root") + encode_field(3, 2**62))


class Entry(NamedTuple):
    term: int
    # Empty if it changes no data.
    request: bytes
    # It is worth an upload. So is a change of the members, as a joiner's log begins after it.
    is_news: bool


def entry(record: bytes) -> tuple[int, Entry]:
    """With its index."""
    # Nearly all are, and this runs on a master for each of its writes.
    if write := _A_WRITE.match(record):
        term, index, size = (frames.varint(number, 0)[0] for number in write.groups())
        return index, Entry(term, record[write.end() : write.end() + size], True)
    kind, term, index = frames.numbers(record, 3)
    data = next((content for _, content in frames.fields(record)), b"")
    request = data if kind == frames.NORMAL and _changes_data(data) else b""
    return index, Entry(term, request, kind != frames.NORMAL or bool(request))


def is_compaction(request: bytes) -> bool:
    return _kind(request)[0] == _COMPACTION


def alarm_in(request: bytes) -> list[int]:
    """The action, the member's ID and the alarm's kind. Empty for any other request."""
    kind, content = _kind(request)
    return frames.numbers(content, 3) if kind == _ALARM else []


def alarm(*action_member_and_kind: int) -> bytes:
    content = frames.encode_numbers(*action_member_and_kind)
    return encode_field(_ID, 1) + encode_field(_ALARM, content) + _AS_ROOT


def witness(revision: int, index: int) -> bytes:
    """A transaction that fails before `revision` exists, and then stores `index`, once."""
    key = encode_field(1, WITNESS_KEY)
    is_absent = encode_field(3, WITNESS_KEY) + encode_field(4, 0)
    # In a transaction of its own, or etcd would drop a read that no client waits for.
    read = encode_field(4, encode_field(2, encode_field(1, key + encode_field(4, revision))))
    write = encode_field(2, key + encode_field(2, str(index).encode()))
    transaction = encode_field(1, is_absent) + encode_field(2, read) + encode_field(2, write)
    return encode_field(_ID, 1) + encode_field(_TRANSACTION, transaction) + _AS_ROOT


def _changes_data(request: bytes) -> bool:
    """What is not known here is kept."""
    kind, content = _kind(request)
    lists_alarms = kind == _ALARM and frames.numbers(content, 1) == [0]
    return bool(kind) and kind not in _READS | _OF_THE_OLD_CLUSTER and not lists_alarms


def _kind(request: bytes) -> tuple[int, bytes]:
    return next((field for field in frames.fields(request) if field[0] != _HEADER), (0, b""))
