"""The VPC's resolver, which answers from the hosted zone."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dnslib import QTYPE, RCODE, RR, DNSError, DNSRecord

from requorum_sandbox.namespaces import NAME_SERVER

# The TTL and the values, or None when the name does not exist.
Answer = tuple[int, list[str]] | None


class Resolver:
    def __init__(self, resolve: Callable[[str, str], Answer]) -> None:
        self._resolve = resolve
        self._stale: dict[tuple[str, str], Answer] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((NAME_SERVER, 53))
        self._thread = threading.Thread(target=self._serve, name="dns", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with suppress(OSError):  # it says "not connected", but does wake the reader
            self._socket.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._socket.close()

    @contextmanager
    def stale(self, *names: str) -> Iterator[None]:
        """Keep giving the present answers for these names, as a cache does until the TTL ends."""
        questions = [(_plain(name), kind) for name in names for kind in ("A", "AAAA", "SRV")]
        self._stale.update({question: self._resolve(*question) for question in questions})
        try:
            yield
        finally:
            for question in questions:
                self._stale.pop(question, None)

    def _serve(self) -> None:
        while True:
            packet, sender = self._socket.recvfrom(4096)
            if sender is None:
                return
            with suppress(DNSError, OSError):
                self._socket.sendto(self._reply(DNSRecord.parse(packet)).pack(), sender)

    def _reply(self, request: DNSRecord) -> DNSRecord:
        question = name, kind = _plain(str(request.q.qname)), str(QTYPE.get(request.q.qtype))
        stale = self._stale.copy()
        answer = stale[question] if question in stale else self._resolve(name, kind)
        reply = request.reply()
        if answer is None:
            reply.header.rcode = RCODE.NXDOMAIN
            return reply
        ttl, values = answer
        for value in values:
            reply.add_answer(*RR.fromZone(f"{request.q.qname} {ttl} IN {kind} {value}"))
        return reply


def _plain(name: str) -> str:
    return name.lower().rstrip(".")
