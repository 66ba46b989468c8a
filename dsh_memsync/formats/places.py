"""A line's place: the headings, the date, the label and the list items that it stands under. Pure.

Equal lines in different places are different facts, so whatever compares lines asks here.
"""

import enum
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dsh_memsync.formats.lines import file_lines, one_line, split_lines
from dsh_memsync.formats.markdown import (
    fence_after,
    has_words,
    heading_level,
    in_code,
    is_item,
    without_bullet,
)
from dsh_memsync.spelling import fold

Place = tuple[str, ...]
"""The names of the lines above, outermost first."""
_LONGEST_TITLE = 40
# Trees are walked by recursion.
_DEEPEST = 40
_MARKUP = "#*_:[]【】 \t"
_SENTENCE_ENDS = tuple(".!?;,。！？；，…")
_FULL_DATE = re.compile(r"\d{4} ?[-/.年] ?\d\d? ?[-/.月] ?\d")
_WEEKDAY = (
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|(?:周|星期|礼拜)[一二三四五六日天]"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b"
)
_TIME_WORD = (
    r"(?:st|nd|rd|th|am|pm|today|yesterday|day|week)\b|[今昨]天|[上中下]午|[早晚]上|[年月日号点时分第天周]"
)
_ONLY_A_TIME = re.compile(rf"\W*+(?:(?>{_WEEKDAY}|{_MONTH}|{_TIME_WORD}|[\d一二三四五六七八九十]+)\W*+)++")
_NAMES_A_DAY = re.compile(rf"{_FULL_DATE.pattern}|\b(?:{_WEEKDAY})|\d月\d")


class Kind(enum.IntEnum):
    """A line introduces what follows it, up to the next line of its own kind or a higher one."""

    ITEM = enum.auto()
    """Also code, a table's row, a quotation, a rule and any indented line. It holds only indented lines."""
    PROSE = enum.auto()
    TITLE = enum.auto()
    """A few words that open a paragraph and are no sentence."""
    LABEL = enum.auto()
    """Ends in a colon, or is bold."""
    DATE = enum.auto()
    HEADING = enum.auto()


@dataclass(eq=False)
class Line:
    """A line that is not blank, or a whole fenced passage."""

    text: str
    kind: Kind
    span: range = range(0)
    """Where it is in the lines that were given."""
    gap: str = ""
    """The blank lines before it."""
    parent: "Line | None" = None
    children: list["Line"] = field(default_factory=list)

    @functools.cached_property
    def said(self) -> str:
        """Its text without the bullet and the spacing."""
        return one_line(without_bullet(self.text.strip()))

    @functools.cached_property
    def name(self) -> str:
        """Its text as the place of other lines: `## Bob`, `**Bob**` and `bob：` are one."""
        return fold(self.said).strip(_MARKUP) or self.said

    @functools.cached_property
    def indent(self) -> int:
        return len(self.text[: len(self.text) - len(self.text.lstrip(" \t"))].expandtabs(4))

    @property
    def rank(self) -> tuple[Kind, int]:
        """A line goes under one of a higher rank that it follows."""
        return self.kind, -(heading_level(self.text) or self.indent)

    @property
    def is_run_on(self) -> bool:
        """Whether it is prose after a title. That title may be just a first line, and is not its place."""
        return self.kind is Kind.PROSE and self.parent is not None and self.parent.kind is Kind.TITLE

    @property
    def ancestors(self) -> list["Line"]:
        """Outermost first."""
        return [*self.parent.ancestors, self.parent] if self.parent and self.parent.text else []

    @property
    def holder(self) -> "Line | None":
        """The innermost line of its place."""
        return self.parent.parent if self.parent and self.is_run_on else self.parent

    @property
    def above(self) -> list["Line"]:
        """The lines that make its place."""
        return self.ancestors[:-1] if self.is_run_on else self.ancestors

    @functools.cached_property
    def _inside(self) -> Place:
        return (*self.parent._inside, self.name) if self.parent else ()

    @property
    def place(self) -> Place:
        return self.holder._inside if self.holder else ()

    def below(self) -> Iterator["Line"]:
        """Everything under it, in order."""
        for child in self.children:
            yield child
            yield from child.below()

    def render(self) -> str:
        return "".join(line.gap + line.text for line in (self, *self.below()))


class Outline:
    """A text as a tree of places. `lines` have their ends, and one element may be several lines."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.source = lines
        self.root = Line("", Kind.HEADING)
        self.lines = list(_read(lines))
        self.end = "".join(lines[self.lines[-1].span.stop if self.lines else 0 :])
        """The blank lines after the last."""
        for before, line, after in _with_neighbours(self.lines):
            line.kind = _kind(before, line, after)
        path: list[Line] = []
        for _, line, after in _with_neighbours(self.lines):
            del path[min(_depth(path, line, after), _DEEPEST) :]
            line.parent = path[-1] if path else self.root
            line.parent.children.append(line)
            path.append(line)

    @classmethod
    def of(cls, text: str) -> "Outline":
        return cls(file_lines(text))

    def render(self) -> str:
        return self.root.render() + self.end

    def excerpt(self, chosen: Iterable[Line]) -> str:
        """Those lines, under the lines that make their places."""
        wanted = {one for line in chosen for one in (*line.above, line)}
        return "".join(line.gap + line.text for line in self.lines if line in wanted)

    def places(self) -> list[Place]:
        """The place of each of `source`. A blank line is in the place of the line before it."""
        places: list[Place] = []
        for line in self.lines:
            places += (places[-1:] or [()]) * (line.span.start - len(places)) + [line.place] * len(line.span)
        return places + (places[-1:] or [()]) * (len(self.source) - len(places))


def placed_lines(text: str) -> Counter[tuple[Place, str]]:
    """How often each line is in each place. Blank lines, bullets and spacing do not count."""
    return Counter(
        (line.place, said)
        for line in Outline.of(text).lines
        for part in split_lines(line.text)
        if (said := one_line(without_bullet(part.strip())))
    )


def is_dated(line: Line) -> bool:
    """Whether it says when the lines under it happened."""
    return line.kind is Kind.DATE or bool(_NAMES_A_DAY.search(line.name))


def comes_round_again(line: Line) -> bool:
    """Whether it names a day with no year, as `Monday:` does, so that an equal line may be another day."""
    return line.kind is Kind.DATE and not _FULL_DATE.search(line.name)


def _read(lines: Sequence[str]) -> Iterator[Line]:
    code, fence, start, done = in_code(lines), "", 0, 0
    for at, text in enumerate(lines):
        start = start if fence else at
        fence = fence_after(text, fence) if code[at] else ""
        if not fence and text.strip():
            yield Line(
                "".join(lines[start : at + 1]), Kind.ITEM, range(start, at + 1), "".join(lines[done:start])
            )
            done = at + 1


def _with_neighbours(lines: Sequence[Line]) -> Iterator[tuple[Line | None, Line, Line | None]]:
    return zip(itertools.chain([None], lines), lines, [*lines[1:], None], strict=False)


def _kind(before: Line | None, line: Line, after: Line | None) -> Kind:
    text = line.text.rstrip()
    if heading_level(line.text):
        return Kind.HEADING
    if (
        line.indent
        or "\n" in text
        or "\r" in text
        or text.startswith(("|", ">", "<!--"))
        or not has_words(text)
    ):
        return Kind.ITEM
    is_label = text.rstrip("*_").endswith((":", "："))
    if is_item(text):
        # A flat list can have its days or its labels as items.
        if len(text) > _LONGEST_TITLE or (after and after.indent):
            return Kind.ITEM
        if _NAMES_A_DAY.search(text.lower()) and _ONLY_A_TIME.fullmatch(line.name):
            return Kind.DATE
        return Kind.LABEL if is_label else Kind.ITEM
    if _FULL_DATE.match(line.name) or _ONLY_A_TIME.fullmatch(line.name):
        return Kind.DATE
    if is_label or (text.startswith(("**", "__", "【")) and text.endswith(("**", "__", "】"))):
        return Kind.LABEL
    opens = before is None or line.gap or before.kind in (Kind.ITEM, Kind.HEADING)
    is_title = opens and len(text.encode()) <= _LONGEST_TITLE and not text.endswith(_SENTENCE_ENDS)
    return Kind.TITLE if is_title else Kind.PROSE


def _depth(path: Sequence[Line], line: Line, after: Line | None) -> int:
    """How much of `path`, which leads to the line before, `line` stands under."""
    depth = len(path)
    while depth and not _takes(path[depth - 1], line):
        depth -= 1
    if line.kind not in (Kind.TITLE, Kind.LABEL, Kind.DATE):
        return depth
    # The order of the kinds can be turned round: "Ann:" with her dates right below it, then "Bob:" with his.
    for at in range(depth - 1) if after and not after.gap else ():
        if after and (path[at].kind, path[at + 1].kind) == (line.kind, after.kind):
            return at
    same = next((at for at in range(depth, len(path)) if path[at].kind is line.kind), None)
    if same is not None:
        return same
    is_right_below = path and not line.gap and path[-1].kind in (Kind.TITLE, Kind.LABEL)
    return len(path) if is_right_below else depth


def _takes(holder: Line, line: Line) -> bool:
    if holder.kind is line.kind is Kind.ITEM and holder.indent == line.indent > 0:
        return is_item(line.text.lstrip()) and not is_item(holder.text.lstrip()) and has_words(holder.text)
    return holder.rank > line.rank
