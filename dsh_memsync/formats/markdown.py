"""Just enough of Markdown's structure to find links and to keep list items, code and sections whole."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_HEADING = re.compile(r"(#{1,6})[ \t]")
_ITEM = re.compile(r" {0,3}(?:[-*+•]|\d{1,9}[.)])[^\S\r\n]+\S")
_BULLET = re.compile(r"[-*+•][^\S\r\n]+")
_TARGET = re.compile(r"(?<=\]\()[^()\r\n]+(?=\))")
_WIKI_OR_URL = re.compile(r"\[\[[^\[\]\r\n]+\]\]|https?://[!#-'*-;=?-Z_a-~]+")
_TOP_HEADING = re.compile(
    r"(?:\s*+<!--(?:(?!-->).)*+-->)*+(?:[ \t]*+[\r\n])*+ {0,3}"
    r"(?:#[ \t]++(\S[^\r\n]*+)|([^\W_][^\r\n]*+)(?:\r\n?|\n) {0,3}={3,}+[ \t]*+(?:[\r\n]|$))",
    re.DOTALL,
)
# As in Obsidian, a tag has a letter, and follows a space. Chinese is typed with none after its punctuation.
_TAG = re.compile(
    r"#(?<![^\s，。；！？、]#)(?:\[\[([^\[\]\r\n]{1,60})\]\]|(?=[\d/_-]{0,20}[^\W\d_])([\w/-]++)(?!#))"
)
_COLOUR = re.compile(r"(?i)(?=.*\d|(.)\1+$)(?:[\da-f]{3}|[\da-f]{6}|[\da-f]{8})")
_CODE_OR_LINK = re.compile(r"(?<!`)(`{1,2}+)[^`]*+\1|(?<!#)\[\[[^\[\]]*+\]\]|<[a-zA-Z!][^<>]*+>")
_LONGEST_TAG = 60


def opening_heading(body: str) -> str:
    """The text of a level-one heading that nothing precedes but comments."""
    found = _TOP_HEADING.match(body)
    return re.sub(r"(?<![ \t])[ \t]++#++$", "", (found[1] or found[2]).rstrip()) if found else ""


def inline_tags(body: str) -> list[str]:
    """The `#tags` outside code and links."""
    if "#" not in body or not _TAG.search(body):
        return []
    tags, fence, is_in_list, may_be_code = [], "", False, True
    for line in body.splitlines():
        before, fence = fence, fence_after(_BULLET.sub("", line.lstrip(" \t>"), 1), fence)
        is_indented = line.startswith(("    ", "\t"))
        is_code = before or fence or (is_indented and may_be_code and not is_in_list)
        if line.strip():
            is_in_list = is_item(line) or (is_in_list and line[0].isspace())
        may_be_code = bool(is_code) or not line.strip()
        if "#" in line and not is_code:
            tags += [link or word for link, word in _TAG.findall(_CODE_OR_LINK.sub(" ", line))]
    return [tag for tag in tags if len(tag) <= _LONGEST_TAG and not _COLOUR.fullmatch(tag)]


def fence_after(line: str, fence: str) -> str:
    """The code fence that is open after `line`, given the one open before it; "" for none."""
    found = _FENCE.match(line)
    if not found:
        return fence
    if not fence:
        return found[1]
    return "" if found[1].startswith(fence) and not found[2].strip() else fence


def in_code(lines: Sequence[str]) -> list[bool]:
    """Which lines belong to a fenced passage. A fence that is never closed hides nothing."""
    flags = [False] * len(lines)
    fence, start = "", 0
    for number, line in enumerate(lines):
        before, fence = fence, fence_after(line, fence)
        if not before:
            start = number
        elif not fence:
            flags[start : number + 1] = [True] * (number + 1 - start)
    return flags


def leaves_fence_open(lines: Iterable[str]) -> bool:
    return bool(functools.reduce(lambda fence, line: fence_after(line, fence), lines, ""))


def heading_level(atom: str) -> int:
    found = _HEADING.match(atom)
    return len(found[1]) if found else 0


def is_item(atom: str) -> bool:
    return bool(_ITEM.match(atom))


def without_bullet(line: str) -> str:
    return line[bullet.end() :] if (bullet := _BULLET.match(line)) else line


def has_words(atom: str) -> bool:
    """False for blank lines, bare fences and rules, which two texts share by chance."""
    return any(map(str.isalnum, atom)) and not _FENCE.fullmatch(atom.rstrip("\n"))


def atoms(lines: Iterable[str]) -> Iterator[str]:
    """Lines, except that a fenced passage is one, and so is a list item with the lines indented under it."""
    held: list[str] = []
    fence = ""
    for line in lines:
        under_item = held and is_item(held[0]) and line.strip() and _indent(line) > _indent(held[0])
        if held and not fence and not under_item:
            yield "".join(held)
            held = []
        held.append(line)
        fence = fence_after(line, fence)
    if held:
        yield "".join(held)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def links_in(text: str) -> set[str]:
    """The targets of `[name](target)`, `[[wiki links]]` and bare URLs."""
    return {*_TARGET.findall(text), *(link.rstrip(".,;:!?") for link in _WIKI_OR_URL.findall(text))}


def relinked(text: str, moved: Mapping[str, str]) -> str:
    return _TARGET.sub(lambda link: moved.get(link[0].removeprefix("./"), link[0]), text)
