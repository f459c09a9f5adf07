"""What requorum tells people."""

from typing import Literal

from requorum.model.base import Time, Tolerant


class Entry(Tolerant):
    """One line of a cluster's journal.

    `started` and `completed` bracket an incident. `verdict` answers a request, and `finished` ends
    an operator's repair or snapshot; for both, `code` is `ok` or `failed`.
    """

    at: Time
    kind: Literal[
        "started", "completed", "fact", "step", "failed", "would", "wait", "warning", "hold",
        "cleared", "verdict", "finished", "pause", "resume", "snapshot",
    ]  # fmt: skip
    text: str
    because: str = ""
    # The step's name, or the hold's code.
    code: str | None = None
    next: str | None = None
    seconds: float | None = None
    incident: str | None = None
    request_id: str | None = None
    # Set by the store on reading: pass it back to read what came after.
    cursor: str | None = None


class Announcement(Tolerant):
    """Published to EventBridge. `RepairHeld` and `RepairWarning` also go to the SNS topic."""

    type: Literal["RepairStarted", "RepairCompleted", "RepairHeld", "RepairWarning"]
    cluster: str
    incident: str | None
    at: Time
    summary: str
    code: str | None = None
    evidence: str | None = None
    next: str | None = None
    seconds: float | None = None


class Standing(Tolerant):
    """What has been said already, so that it is said once. Losing it changes no repair."""

    incident: str | None = None
    incident_since: Time | None = None
    # The key of each open hold that has been announced, and its code.
    holds: dict[str, str] = {}
    # Digests of the waits, warnings and dry-run steps that are in the journal.
    said: tuple[str, ...] = ()
    # Warnings that could not be sent yet. The plan that raised one may never come again.
    unsent: tuple[Announcement, ...] = ()
