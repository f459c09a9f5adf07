"""The log of API calls, and the patterns that pick calls out."""

import json
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from requorum_sandbox.cloud.account import Json
from requorum_sandbox.cloud.wildcards import matches

ADMIN = "admin"
_READS = ("Describe", "Get", "List", "Head", "Query", "Scan", "BatchGet", "TransactGet")
_KEPT = 200_000


@dataclass
class Call:
    number: int
    at: float
    # `admin`, a function's name or an instance's ID.
    principal: str
    service: str
    action: str
    params: Json
    # The AWS error code of the reply, if it was one.
    error: str | None = None

    @property
    def dry_run(self) -> bool:
        return bool(self.params.get("DryRun")) or self.params.get("InvocationType") == "DryRun"

    @property
    def changing(self) -> bool:
        return not (self.action.startswith(_READS) or self.dry_run)


@dataclass(frozen=True)
class Match:
    """Names may hold `*` and `?`. Without a `principal`, every caller but `admin` matches."""

    service: str | None = None
    action: str | tuple[str, ...] | None = None
    principal: str | None = None
    changing: bool | None = None
    # Text that the parameters, as JSON, must contain.
    containing: str | None = None
    where: Callable[[Call], bool] | None = None

    def __call__(self, call: Call) -> bool:
        actions = (self.action,) if isinstance(self.action, str) else self.action or ("*",)
        return (
            (matches(self.principal, call.principal) if self.principal else call.principal != ADMIN)
            and matches(self.service or "*", call.service)
            and any(matches(action, call.action) for action in actions)
            and self.changing in (None, call.changing)
            and (not self.containing or self.containing in json.dumps(call.params, default=str))
            and (not self.where or self.where(call))
        )


class CallLog:
    def __init__(self) -> None:
        self._calls: deque[Call] = deque(maxlen=_KEPT)
        self._count = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def add(self, at: float, principal: str, service: str, action: str, params: Json) -> Call:
        with self._lock:
            self._calls.append(call := Call(self._count, at, principal, service, action, params))
            self._count += 1
        return call

    def list(self, match: Match | None = None, since: int = 0) -> list[Call]:
        """The calls from number `since` on: take `len(log)` first to see only what follows."""
        with self._lock:
            calls = tuple(self._calls)
        return [call for call in calls if call.number >= since and (not match or match(call))]
