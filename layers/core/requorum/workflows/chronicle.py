"""Telling people: the journal, the alerts and the incident that ties them together."""

import hashlib
from collections.abc import Iterable, Sequence, Set
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from requorum.model.base import Time
from requorum.model.errors import RequorumError
from requorum.model.journal import Announcement, Entry, Standing
from requorum.model.plan import Caution, Hold
from requorum.ports import Ports

_MOST_SAID = 500
_MOST_UNSENT = 20
_REST_AFTER_FAILURE = 30


class Chronicle:
    """It never stops a repair: what could not be told is tried again with the next pass."""

    def __init__(self, ports: Ports, cluster: str, standing: Standing) -> None:
        self._ports = ports
        self._cluster = cluster
        self._saved = standing
        self.standing = standing
        self._unwritten: list[Entry] = []
        self._said_now: set[str] = set()
        self._start: Announcement | None = None
        self._starting: Future[None] | None = None
        self._mute_until: Time = 0

    def note(self, kind: str, text: str, **details: Any) -> None:
        at = details.pop("at", None) or self._ports.runtime.now()
        fields = {"at": at, "kind": kind, "text": text, "incident": self.standing.incident}
        entry = Entry.model_validate(fields | details)
        self._unwritten.append(entry)
        self._ports.herald.log(self._cluster, entry)

    def note_once(self, kind: str, text: str, **details: Any) -> None:
        if self._is_news(kind, text):
            self._remember(kind, text)
            self.note(kind, text, **details)

    def _is_news(self, kind: str, text: str) -> bool:
        self._said_now.add(digest := _digest(kind, text))
        return digest not in self.standing.said

    def _remember(self, kind: str, text: str) -> None:
        said = (*self.standing.said[-_MOST_SAID:], _digest(kind, text))
        self.standing = self.standing.but(said=said)

    def warn(self, cautions: Iterable[Caution]) -> None:
        due = {news.summary: news for news in self.standing.unsent}
        for caution in cautions:
            if caution.alert and self._is_news("warning", caution.text):
                due.setdefault(caution.text, self._news("RepairWarning", caution.text))
            self.note_once("warning", caution.text)
        unsent = tuple(news for news in due.values() if not self._announce(news))
        self.standing = self.standing.but(unsent=unsent[-_MOST_UNSENT:])

    def hold(
        self, holds: Sequence[Hold], *, complete: bool, undecided: Set[str] = frozenset()
    ) -> None:
        """Only a `complete` view clears anything, or one failed read would repeat every alert.

        Even that says nothing of the holds whose keys are `undecided`.
        """
        for hold in holds:
            if hold.key in self.standing.holds:
                continue
            details = {"code": hold.code.value, "next": hold.next}
            news = self._news("RepairHeld", hold.evidence, evidence=hold.evidence, **details)
            if self._announce(news):
                self.standing = self.standing.but(
                    holds={**self.standing.holds, hold.key: hold.code}
                )
                self.note("hold", hold.evidence, **details)
            else:
                self.note_once("hold", hold.evidence, **details)
        if complete:
            self.clear("its cause is gone", keep={*undecided, *(hold.key for hold in holds)})
        if complete and undecided.isdisjoint(self.standing.holds):
            said = tuple(digest for digest in self.standing.said if digest in self._said_now)
            self.standing = self.standing.but(said=said)
        self._said_now = set()

    def clear(self, because: str, keep: Iterable[str] = ()) -> None:
        kept = {key: code for key, code in self.standing.holds.items() if key in keep}
        for key, code in self.standing.holds.items():
            if key not in kept:
                self.note("cleared", f"hold {key} is cleared", code=code, because=because)
        self.standing = self.standing.but(holds=kept)

    def open_incident(self, summary: str, cause: str) -> None:
        if self.standing.incident is None:
            now = self._ports.runtime.now()
            suffix = self._ports.runtime.nonce()[:4]
            name = f"{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}-{suffix}"
            self.standing = self.standing.but(incident=name, incident_since=now)
            self.note("started", summary, because=cause)
            self._start = self._news("RepairStarted", summary)

    def close_incident(self, whole_at: Time) -> None:
        if self.standing.incident is not None:
            self.flush()
            seconds = max(0.0, whole_at - (self.standing.incident_since or whole_at))
            summary = "every slot has a healthy voter"
            self.note("completed", summary, seconds=seconds)
            self._announce(self._news("RepairCompleted", summary, seconds=seconds))
            self._ports.herald.measure(self._cluster, {"RepairSeconds": seconds})
            self.standing = self.standing.but(incident=None, incident_since=None)

    def _announce(self, news: Announcement) -> bool:
        # A failing call takes seconds, and must not take them from every pass.
        if self._ports.runtime.now() < self._mute_until:
            return False
        self.settle()
        try:
            self._ports.herald.announce(news)
        except RequorumError as error:
            self._mute_until = self._ports.runtime.now() + _REST_AFTER_FAILURE
            self.note_once("failed", f"announce {news.type}", because=str(error))
            return False
        return True

    def _news(self, kind: str, summary: str, **details: Any) -> Announcement:
        fields = {"type": kind, "cluster": self._cluster, "incident": self.standing.incident}
        news = fields | {"at": self._ports.runtime.now(), "summary": summary} | details
        return Announcement.model_validate(news)

    def _announce_start(self) -> None:
        """On another thread, as no step depends on it."""
        if self._start:
            self._starting = self._ports.runtime.start(
                partial(self._ports.herald.announce, self._start)
            )
            self._start = None

    def settle(self) -> None:
        """Wait until the incident's start has been announced, so that nothing overtakes it."""
        self._announce_start()
        starting, self._starting = self._starting, None
        try:
            if starting:
                starting.result()
        except RequorumError as error:
            self.note_once("failed", "announce RepairStarted", because=str(error))

    def flush(self) -> bool:
        """True if the journal has everything."""
        self._announce_start()
        with suppress(RequorumError):
            if self._unwritten:
                self._ports.store.append(self._cluster, self._unwritten)
                self._unwritten = []
            if self.standing != self._saved:
                self._ports.store.write_standing(self._cluster, self.standing)
                self._saved = self.standing
        return not self._unwritten


def _digest(kind: str, text: str) -> str:
    return hashlib.sha256(f"{kind} {text}".encode(errors="replace")).hexdigest()[:12]
