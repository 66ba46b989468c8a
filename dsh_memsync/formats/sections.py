"""Edits to the sections of core memory or a topic. Other lines keep their bytes. Pure."""

import heapq
import itertools
from collections.abc import Collection, Sequence

from dsh_memsync.errors import NotFoundError, UsageError, name_some
from dsh_memsync.formats.lines import BOM, bom_of, file_lines, newline_of, one_line, split_lines
from dsh_memsync.formats.markdown import has_words, heading_level, in_code, is_item, leaves_fence_open
from dsh_memsync.formats.notes import clean_body
from dsh_memsync.formats.places import Kind, Line, Outline, comes_round_again, is_dated
from dsh_memsync.spelling import fold

_LEVEL = 2


def name_of(heading: str) -> str:
    name = one_line(heading)
    return name[heading_level(name + " ") :].strip()


def _key(heading: str) -> str:
    return fold(name_of(heading))


def heading_levels(lines: list[str]) -> list[int]:
    """The level of each line's heading, or 0 for a line that is none."""
    return [0 if code else heading_level(line) for line, code in zip(lines, in_code(lines), strict=True)]


class Sections:
    def __init__(self, text: str) -> None:
        self._bom, self._newline = bom_of(text), newline_of(text)
        # What precedes the first heading, then each heading of level 1 or 2 with its lines.
        self._parts: list[list[str]] = [[]]
        self._named: dict[str, list[str]] = {}
        lines = file_lines(text)
        for line, level in zip(lines, heading_levels(lines), strict=True):
            if 0 < level <= _LEVEL:
                self._parts.append([])
            self._parts[-1].append(line)
            if level == _LEVEL:
                self._named.setdefault(_key(line), self._parts[-1])

    def render(self) -> str:
        return self._bom + "".join(line for part in self._parts for line in part)

    def append(self, name: str, body: str) -> None:
        part = self._section(name)
        end = _end_of_text(part)
        self._insert(part, end, end, body)

    def replace(self, name: str, body: str) -> None:
        part = self._section(name)
        end = _end_of_text(part)
        self._insert(part, next((at for at in range(1, end) if part[at].strip()), end), end, body)

    def remove(self, name: str) -> None:
        if _key(name) not in self._named:
            names = name_some([name_of(part[0]) for part in self._named.values()], 20) or "none"
            raise NotFoundError(f"There is no section named {name_of(name)}. The sections are: {names}.")
        self._named.pop(_key(name)).clear()

    def _section(self, name: str) -> list[str]:
        if _key(name) not in self._named:
            last = self._parts[-1]
            if last and last[-1].strip():
                self._insert(last, len(last), len(last), "")
            self._parts.append([f"## {name_of(name)}{self._newline}"])
            self._named[_key(name)] = self._parts[-1]
        return self._named[_key(name)]

    def _insert(self, part: list[str], start: int, end: int, body: str) -> None:
        if start and not part[start - 1].endswith(("\n", "\r")):
            part[start - 1] += self._newline
        part[start:end] = [line + self._newline for line in body.split("\n")]


def _end_of_text(part: list[str]) -> int:
    return next((at for at in range(len(part), 0, -1) if part[at - 1].strip()), 0)


def section_body(name: str, text: str) -> str:
    """`text` as the body of one section. It may start with that section's own heading."""
    lines = clean_body(text).split("\n")
    if heading_level(lines[0]) == _LEVEL and _key(lines[0]) == _key(name):
        del lines[0]
    if leaves_fence_open(lines):
        raise UsageError("text opens a code fence and does not close it. Nothing was written.")
    for line, level in zip(lines, heading_levels(lines), strict=True):
        if 0 < level <= _LEVEL:
            raise UsageError(
                f"text holds the heading `{line[:60]}`, which would start another section. Nothing was "
                "written. Use ### for it, or make one call for each section."
            )
    return clean_body("\n".join(lines))


def with_new_lines(text: str, addition: str, *, at_end: bool = True, newline: str = "") -> str:
    """Adds each line to the place that it has in `addition`, unless `text` has it there.

    A line that stands under nothing goes `at_end`, or else above the dates, labels and sections, which would
    make it say something else. It gets the line ends of `text`, unless `newline` is given.
    """
    newline = newline or newline_of(text)
    is_open = text.removeprefix(BOM) and not text.endswith(("\n", "\r"))
    outline = Outline.of(text + newline if is_open else text)
    before = outline.render()
    given = Outline([line + newline for line in clean_body(addition.removeprefix(BOM)).split("\n")])
    _add_under(outline.root, given.root.children, newline, at_end=at_end)
    if outline.render() == before:
        return text
    return bom_of(text) + (outline.render() if outline.lines else outline.end + outline.root.render())


def _add_under(holder: Line, lines: Sequence[Line], newline: str, *, at_end: bool = False) -> None:
    sections = {
        line.name: top
        for top in reversed([holder, *holder.children])
        for line in top.children
        if heading_level(line.text) == _LEVEL
    }
    groups: dict[Line, list[Line]] = {}
    hosts: dict[tuple[Kind, int], Line] = {}
    openers = {line.name for line in lines if line.kind >= Kind.TITLE and line.children}
    for line in lines:
        if line.rank not in hosts:
            hosts[line.rank] = _host(holder, line, at_end, openers)
        named = sections.get(line.name) if heading_level(line.text) == _LEVEL else None
        groups.setdefault(named or hosts[line.rank], []).append(line)
    for host, group in groups.items():
        _insert(host, _not_yet_under(host, group, newline), newline)


def _host(holder: Line, line: Line, at_end: bool, openers: Collection[str]) -> Line:
    """Goes down to the end of the text, or else only through a title or a heading that covers all of it.

    `openers` name the entries that are added along with `line`. It is in none of them, also on a second try.
    """
    while others := [one for one in holder.children if one.rank <= line.rank or one.name not in openers]:
        last = others[-1]
        if last.kind is Kind.ITEM:
            break
        has_its_like = any(child.kind is line.kind is Kind.DATE for child in last.children[:1])
        is_only = not any(other.children or other.kind is not Kind.PROSE for other in others[:-1])
        covers_all = is_only and (
            last.kind <= Kind.TITLE or (last.kind is Kind.HEADING and not is_dated(last))
        )
        if not ((last.rank > line.rank or has_its_like) and (at_end or covers_all)):
            break
        holder = last
    return holder


def _not_yet_under(host: Line, lines: Sequence[Line], newline: str) -> list[Line]:
    """The `lines` that `host` lacks. What stands under a line that it has is added there at once."""
    known = {line.said for line in host.children}
    known |= {line.said for top in host.children for line in top.children if line.is_run_on and not line.gap}
    known |= {host.said} if host.kind in (Kind.PROSE, Kind.TITLE) else set()
    days = [line for line in host.children if line.kind is Kind.DATE]
    recent = set(days[-sum(line.kind is Kind.DATE for line in lines) :])
    holders: dict[tuple[Kind, int, str], list[Line]] = {}
    for line in reversed(host.children):
        if line in recent or not comes_round_again(line):
            holders.setdefault((line.kind, heading_level(line.text), line.name), []).append(line)
    new = []
    for line in lines:
        twins = holders.get((line.kind, heading_level(line.text), line.name))
        if twins and (line.children or line.kind is Kind.HEADING):
            _add_under(twins.pop(), line.children, newline)
        elif line.children or line.said not in known or not has_words(line.text):
            given, line.children = line.children, []
            line.children = _not_yet_under(line, given, newline)
            new.append(line)
            known.update([line.said] if line.kind is Kind.ITEM else [])
    return new if any(has_words(line.text) or line.children for line in new) else _unknown_signs(host, new)


def _unknown_signs(host: Line, lines: Sequence[Line]) -> list[Line]:
    """Those of the wordless `lines` that `host` lacks, so that a rule alone is not added twice."""
    known = {line.said for line in host.children}
    return [line for line in lines if line.said not in known]


def _insert(host: Line, new: Sequence[Line], newline: str) -> None:
    """Puts each of `new` under `host`, as late as it can go without falling under another line."""
    if host.kind is Kind.ITEM and host.children:
        for line in new:
            _indent_like(line, host.children[-1])
    added = set(new)
    host.children = list(heapq.merge(host.children, new, key=lambda line: line.rank))
    for before, line in itertools.pairwise(host.children):
        if line in added and before not in added and is_item(line.text) and line.kind is Kind.ITEM:
            line.gap = ""
        elif (line in added or before in added) and 0 < heading_level(line.text) <= _LEVEL:
            line.gap = line.gap or newline
        elif (
            (before in added) != (line in added)
            and Kind.ITEM not in (before.kind, line.kind)
            and line.children
        ):
            # Right below another, it would read as a part of that.
            line.gap = line.gap or newline


def _indent_like(line: Line, sibling: Line) -> None:
    old, new = (one.text[: len(one.text) - len(one.text.lstrip(" \t"))] for one in (line, sibling))
    for one in (line, *line.below()):
        one.text = "".join(new + part.removeprefix(old) for part in split_lines(one.text))
    line.indent = sibling.indent
