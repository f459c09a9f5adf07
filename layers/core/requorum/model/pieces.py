"""What is in a piece: under gzip, a line of JSON, and then each entry's length and its request.

An entry that changes no key, lease, user or alarm has the length 0.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from requorum.model.base import EtcdId, Tolerant
from requorum.model.changes import Mark, Piece
from requorum.model.errors import Refused

FORMAT = 1
# A piece is closed at this size, which its last entry may go past.
FULL_BYTES = 8 << 20
_MAX_BYTES = 128 << 20
_LENGTH = 4
_AT_A_TIME = 256 << 10
_GZIP = 16 + zlib.MAX_WBITS


class DamagedPiece(Refused):
    pass


class Head(Tolerant):
    format: int = FORMAT
    cluster_id: EtcdId
    first: int
    # The minor version of etcd that the cluster had reached.
    version: str | None = None
    marks: tuple[Mark, ...] = ()


def pack(
    head: Head,
    requests: Sequence[bytes],
    pause: Callable[[], object] = lambda: None,
    compressor: Callable[..., Any] = zlib.compressobj,
) -> tuple[bytes, int]:
    """The object, and its size once unpacked. `pause` is called after each 256 KB."""
    deflater, packed, size = compressor(1, wbits=_GZIP), [], 0
    plain = bytearray(head.model_dump_json().encode() + b"\n")
    for request in requests:
        plain += len(request).to_bytes(_LENGTH) + request
        if len(plain) >= _AT_A_TIME:
            packed.append(deflater.compress(plain))
            size += len(plain)
            plain.clear()
            pause()
    return b"".join((*packed, deflater.compress(plain), deflater.flush())), size + len(plain)


def unpack(piece: Piece, chunks: Iterable[bytes]) -> tuple[Head, list[bytes]]:
    """Raises `DamagedPiece` unless it is whole, and is what its key says."""
    line, _, body = _inflated(piece, chunks).partition(b"\n")
    try:
        head = Head.model_validate_json(line)
    except ValueError:
        raise DamagedPiece(f"{piece.key} is not a piece of the log") from None
    if head.format > FORMAT:
        raise Refused(f"{piece.key} has format {head.format}; upgrade requorum here")
    requests, at = [], 0
    while at < len(body):
        start = at + _LENGTH
        at = start + int.from_bytes(body[at:start])
        requests.append(body[start:at])
    holds = (head.cluster_id, head.first, head.first + len(requests) - 1)
    if at != len(body) or holds != (piece.cluster_id, piece.first, piece.last):
        raise DamagedPiece(f"{piece.key} does not hold the entries that its name says")
    return head, requests


def _inflated(piece: Piece, chunks: Iterable[bytes]) -> bytes:
    inflater, plain, limit = zlib.decompressobj(_GZIP), bytearray(), min(piece.size, _MAX_BYTES)
    try:
        for chunk in chunks:
            plain += inflater.decompress(chunk, limit + 1 - len(plain))
            if len(plain) > limit or inflater.eof:
                break
    except zlib.error:
        raise DamagedPiece(f"{piece.key} does not match its checksum") from None
    if not inflater.eof or len(plain) != piece.size:
        raise DamagedPiece(f"{piece.key} is cut short, or is not of the size that its name says")
    return bytes(plain)
