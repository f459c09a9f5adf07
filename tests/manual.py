"""The shell commands in the README and the docs."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from itertools import dropwhile, groupby
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
_BLOCK = re.compile(r"^ *```(?:sh|bash|shell)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\1$", re.MULTILINE | re.DOTALL)
_PREFIX = re.compile(r"\w+=.*|sudo|export|do|then|if|until|while|!")


@dataclass(frozen=True)
class Line:
    page: str
    text: str

    @property
    def commands(self) -> list[list[str]]:
        """The words of each command in it, with the program's bare name first."""
        lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        runs = groupby(lexer, key=lambda word: bool(word) and not word.strip("();<>|&"))
        found = (list(dropwhile(_PREFIX.fullmatch, words)) for sign, words in runs if not sign)
        return [[words[0].removeprefix(".venv/bin/"), *words[1:]] for words in found if words]


def blocks(page: str) -> list[str]:
    return [textwrap.dedent(block) for block in _BLOCK.findall((ROOT / page).read_text())]


def lines(page: str) -> list[Line]:
    found = []
    for block in blocks(page):
        pending = ""
        for text in _HERE_DOCUMENT.sub(r"\2", block).replace("\\\n", " ").splitlines():
            line = Line(page, pending + text)
            try:
                found += [line] if line.commands else []
                pending = ""
            except ValueError:
                # A quotation goes on in the next line.
                pending = f"{line.text}\n"
    return found


def mentions(page: str) -> list[list[str]]:
    """The `requorum` commands that running text and tables name, which may be incomplete."""
    prose = re.sub(r"```.*?```", "", (ROOT / page).read_text(), flags=re.DOTALL)
    spans = re.findall(r"`([^`]+)`", prose)
    return [span.split() for span in spans if re.match(r"requorum\s+[a-z]", span)]
