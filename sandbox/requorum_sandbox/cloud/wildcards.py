"""The patterns of EC2 filters and IAM policies: `*` and `?`, and no character classes."""

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def _compiled(pattern: str, escapes: bool) -> re.Pattern[str]:
    parts = re.findall(r"\\.|." if escapes else ".", pattern, re.DOTALL)
    wild = {"*": ".*", "?": "."}
    return re.compile("".join(wild.get(part) or re.escape(part[-1]) for part in parts), re.DOTALL)


def matches(pattern: str, text: str, *, escapes: bool = False) -> bool:
    return _compiled(pattern, escapes).fullmatch(text) is not None
