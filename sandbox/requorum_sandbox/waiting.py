"""Waiting on a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from requorum_sandbox.errors import NotYet, SandboxError

T = TypeVar("T")

# Generous, because a loaded machine is slow and only a failing wait lasts this long.
DEADLINE = 120.0


def wait_for(
    condition: Callable[[], T | None], what: str, timeout: float = DEADLINE, pause: float = 0.2
) -> T:
    """The first truthy result. A condition may raise `NotYet` to say what is still missing."""
    deadline = time.monotonic() + timeout
    while True:
        missing = ""
        try:
            if result := condition():
                return result
        except NotYet as reason:
            missing = f": {reason}"
        if time.monotonic() > deadline:
            raise SandboxError(f"Waited {timeout:g} s for {what}{missing}")
        time.sleep(pause)
