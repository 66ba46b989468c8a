"""Markdown as a flat list of steps, from which the page builds elements. No HTML is ever made. Pure."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

MOST_CHARACTERS = 100_000

Step = tuple[str, ...]
"""("open", tag), ("open", "a", target), ("open", "ol", start), ("close",) or ("text", text)."""

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_SAFE_TARGET = re.compile(r"(?i)(?:https?://|mailto:)\S+|(?:\.\./)?[^:/\\?#][^:\\?#]*\.md")
_CLOSE: Step = ("close",)


def steps_of(markdown: str) -> list[Step]:
    return list(_steps(_PARSER.parse(markdown[:MOST_CHARACTERS])))


def _link(target: object) -> Step:
    return ("open", "a", str(target)) if _SAFE_TARGET.fullmatch(str(target)) else ("open", "span")


def _steps(tokens: Iterable[Token]) -> Iterator[Step]:
    for token in (token for token in tokens if not token.hidden):
        if token.type == "inline":
            yield from _steps(token.children or ())
        elif token.type == "image":  # loading it would tell its server that the note was read
            yield from (_link(token.attrs["src"]), ("text", f"[{token.content or 'image'}]"), _CLOSE)
        elif token.type == "link_open":
            yield _link(token.attrs["href"])
        elif token.nesting:
            start = (str(token.attrs["start"]),) if "start" in token.attrs else ()
            yield ("open", token.tag, *start) if token.nesting > 0 else _CLOSE
        elif token.tag:
            tag = "pre" if token.type in ("fence", "code_block") else token.tag
            yield from (("open", tag), ("text", token.content), _CLOSE)
        else:
            yield "text", token.content
