"""How a command ends."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    DEGRADED = 3
    NEEDS_A_PERSON = 4
    UNKNOWN = 5
    STILL_RUNNING = 6
    INTERRUPTED = 130


class Stop(Exception):
    """Ends the command with one line, which names the cause and the fix."""

    def __init__(self, message: str, code: Exit = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.code = code


_BY_VERDICT = {
    "healthy": Exit.OK,
    "degraded": Exit.DEGRADED,
    "unknown": Exit.UNKNOWN,
    "held": Exit.NEEDS_A_PERSON,
    "down": Exit.NEEDS_A_PERSON,
}


def severity(verdict: str) -> int:
    return list(_BY_VERDICT).index(verdict)


def for_verdicts(*verdicts: str) -> Exit:
    """The code of the worst of them."""
    return _BY_VERDICT[max(verdicts, key=severity, default="healthy")]
