"""Times and spans, always in UTC."""

from datetime import UTC, datetime


def _format(at: float, pattern: str) -> str:
    try:
        return datetime.fromtimestamp(at, UTC).strftime(pattern)
    except (OverflowError, OSError, ValueError):
        # An agent's report can name any number.
        return "an impossible time"


def clock(at: float) -> str:
    return _format(at, "%H:%M:%S")


def day(at: float) -> str:
    return _format(at, "%Y-%m-%d")


def moment(at: float) -> str:
    return _format(at, "%Y-%m-%d %H:%M:%S UTC")


def span(seconds: float) -> str:
    seconds = max(seconds, 0)
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def age(seconds: float) -> str:
    units = (("day", 86400, 2), ("hour", 3600, 2), ("minute", 60, 1))
    unit, size = next(((u, s) for u, s, least in units if seconds >= s * least), ("second", 1))
    return count(int(max(seconds, 0) // size), unit)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
