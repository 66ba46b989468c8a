"""Lines of text, whatever their ends, and text that must fit on one."""

import re
from collections.abc import Iterable

BOM = "\ufeff"
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed or U+2028 ends no line."""
    return LINE.findall(text)


def file_lines(text: str) -> list[str]:
    """The lines of a whole file, whose BOM is no part of the first."""
    return split_lines(text.removeprefix(BOM))


def newline_of(text: str) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    return found.group() if found else "\n"


def bom_of(text: str) -> str:
    return BOM if text.startswith(BOM) else ""


def append_lines(text: str, lines: Iterable[str], newline: str = "") -> str:
    """`text` and then `lines`, which get the line ends of `text` unless `newline` is given."""
    newline = newline or newline_of(text)
    added = "".join(line + newline for line in lines)
    is_open = added and text.removeprefix(BOM) and not text.endswith(("\n", "\r"))
    return text + (newline if is_open else "") + added


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
