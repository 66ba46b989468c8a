"""The three-way merge of a text's lines.

An edit beats a deletion, and two edits of one line become a conflict block. What both sides added is all
kept, each line under the heading, date or label that it was written under, and what both wrote only once.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from dsh_memsync.formats.conflicts import Arm, arms_of, marker_of, render, split_units
from dsh_memsync.formats.lines import split_lines
from dsh_memsync.formats.markdown import fence_after, has_words, is_item
from dsh_memsync.formats.places import Kind, Line, Outline
from dsh_memsync.merge.align import revision

# Two entries may each end in a paragraph such as "Done.", and each needs its own.
_DISTINCTIVE_LENGTH = 40


@dataclass(frozen=True)
class Sides:
    """The devices that name a block's arms."""

    ours: str
    theirs: str


def merge_lines(base: str, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    """The merged text. `sides` is called only if a conflict block is needed."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    return "".join(
        piece if isinstance(piece, str) else two_versions("".join(piece.ours), "".join(piece.theirs), sides())
        for piece in _pieces(split_units(base), split_units(ours), split_units(theirs), sides)
    )


def merge_without_blocks(base: str, ours: str, theirs: str) -> str:
    """The merged text, with a line that both sides changed in both its forms."""
    pieces = _pieces(split_lines(base), split_lines(ours), split_lines(theirs), lambda: Sides("", ""))
    return "".join(
        piece if isinstance(piece, str) else "".join(piece.theirs + piece.ours) for piece in pieces
    )


def two_versions(ours: str, theirs: str, sides: Sides) -> str:
    return render([Arm(sides.theirs, theirs), Arm(sides.ours, ours)])


@dataclass
class _Dispute:
    """Neighbouring lines that both sides changed differently."""

    ours: list[str]
    theirs: list[str]


class _Side:
    """What one side did to the base."""

    def __init__(self, base: Outline, units: list[str]) -> None:
        self.base, self.outline = base, Outline(units)
        changes = revision(base, self.outline)
        self.became = changes.became
        self.added: list[list[int]] = []
        """Before each base line, and at the end: the new lines, by their numbers in this side."""
        self.origins: dict[int, int] = {}
        """For each line that is a base line or an edit of one, that line."""
        count = 0
        for at, (added, became) in enumerate(zip(changes.added, [*changes.became, []], strict=True)):
            self.added.append(list(range(count, count := count + len(added))))
            self.origins |= dict.fromkeys(range(count, count := count + len(became)), at)
        self.left_out: set[int] = set()

    def run(self, at: int) -> list[str]:
        """The lines that it added before the base line `at`."""
        return [self.outline.source[number] for number in self.added[at] if number not in self.left_out]

    def written(self) -> Iterator[Line]:
        """The lines that it added or edited."""
        for line in self.outline.lines:
            origin = self.origins.get(line.span.start)
            if origin is None or self.became[origin] != [self.base.source[origin]]:
                yield line


def _pieces(
    base: list[str], ours: list[str], theirs: list[str], sides: Callable[[], Sides]
) -> list[str | _Dispute]:
    """The merged text in parts, with a `_Dispute` where a conflict block is needed."""
    outline = Outline(base)
    by_us, by_them = _Side(outline, ours), _Side(outline, theirs)
    _leave_out_doubled_items(by_us, by_them)
    for side, needed in ((by_them, _still_needed(by_us, by_them)), (by_us, _still_needed(by_them, by_us))):
        for at in needed:
            side.became[at] = [base[at]]
    pieces: list[str | _Dispute] = []
    fence = ""
    for at, line in enumerate(base):
        if added := _join_additions(by_them.run(at), by_us.run(at), in_code=bool(fence)):
            pieces.append(added)
        fence = fence_after(line, fence)
        mine, other = by_us.became[at], by_them.became[at]
        if [line] in (mine, other) or mine == other:
            pieces += other if mine == [line] else mine
        elif any(arms_of(unit) for unit in (line, *mine, *other)):
            pieces.append(_merge_blocks(line, mine, other, sides()))
        elif not mine or not other or any(map(marker_of, (*mine, *other))):
            # An edit beats a deletion. A stray marker inside an arm would tear the block.
            pieces += [*other, *mine]
        elif pieces and isinstance(pieces[-1], _Dispute):
            pieces[-1].ours += mine
            pieces[-1].theirs += other
        else:
            pieces.append(_Dispute(mine, other))
    return [*pieces, _join_additions(by_them.run(-1), by_us.run(-1), in_code=bool(fence))]


def _leave_out_doubled_items(ours: _Side, theirs: _Side) -> None:
    """An item that both sides added to one list, at different points of it, stays at the first."""
    mine, other = _new_items(ours), _new_items(theirs)
    for key in mine.keys() & other.keys():
        # Those at the same point are joined there.
        unmet = (
            [(at, line) for at, lines in own.items() for line in lines[len(rest.get(at, ())) :]]
            for own, rest in ((mine[key], other[key]), (other[key], mine[key]))
        )
        for (our_point, our), (their_point, their) in zip(*unmet, strict=False):
            copies = [(our_point, ours, our), (their_point, theirs, their)]
            if added := [copy for copy in copies if copy[2].span.start not in copy[1].origins]:
                _, side, line = max(added, key=lambda copy: copy[0])
                side.left_out.update(_numbers(line))


def _numbers(line: Line) -> range:
    """The line numbers of `line` and of all that is under it."""
    return range(line.span.start, [line, *line.below()][-1].span.stop)


def _new_items(side: _Side) -> dict[Hashable, dict[float, list[Line]]]:
    """The items that a side wrote, by their list and their text, then by their point in the base."""
    points: dict[int, float] = {number: at - 0.5 for at, run in enumerate(side.added) for number in run}
    found: dict[Hashable, dict[float, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in side.written():
        holder = side.origins.get(line.parent.span.start) if line.parent and line.parent.text else -1
        is_whole = all(number in points for number in _numbers(line)[1:])
        if holder is not None and is_whole and is_item(line.text.lstrip()):
            point = points[line.span.start] if line.span.start in points else side.origins[line.span.start]
            found[holder, line.render().removeprefix(line.gap)][point].append(line)
    return found


def _still_needed(writer: _Side, deleter: _Side) -> set[int]:
    """What must stay of a section, entry or item that one side deleted whole and the other wrote in.

    New text keeps the lines above it. A reworded heading or date keeps those under it, which now say
    something else.
    """
    lines = {line.span.start: line for line in writer.base.lines}
    gone = {
        at
        for at, line in lines.items()
        if not deleter.became[at] and not any(deleter.became[one.span.start] for one in line.below())
        if line.kind not in (Kind.PROSE, Kind.TITLE) or any(not one.is_run_on for one in line.below())
    }
    needed: set[int] = set()
    for line in writer.written() if gone else ():
        above = (writer.origins.get(one.span.start) for one in line.above)
        needed.update(at for at in above if at is not None and at in gone)
        if (at := writer.origins.get(line.span.start)) in gone and at is not None:
            needed.update(number for one in lines[at].below() for number in one.span)
    return {at for at in needed | _rehomed(writer) if not deleter.became[at]}


def _rehomed(side: _Side) -> set[int]:
    """The base lines that are now in a new entry beside their own. They may as well be that entry's own."""
    before = {line.span.start: line.holder for line in side.base.lines}
    return {
        origin + step
        for line in side.outline.lines
        if (origin := side.origins.get(line.span.start)) is not None and (old := before.get(origin))
        if line.holder and line.holder.span.start not in side.origins and line.holder.rank == old.rank
        if line.holder.text and old.text
        for step in range(len(line.span))
        if side.origins.get(line.span.start + step) == origin + step
    }


def _merge_blocks(base: str, ours: list[str], theirs: list[str], sides: Sides) -> str:
    """Merges a line or block that both sides changed, when at least one of the three is a block."""
    before = {arm.text for arm in arms_of(base)}
    offers = [arms_of(side[0]) if side else [] for side in (theirs, ours)]
    kept_by_both = {arm.text for arm in offers[0]} & {arm.text for arm in offers[1]}
    strays = [unit for unit in (*theirs, *ours) if marker_of(unit)]

    def arms() -> Iterator[Arm]:
        for device, side, offered in zip((sides.theirs, sides.ours), (theirs, ours), offers, strict=True):
            yield from (arm for arm in offered if arm.text not in before or arm.text in kept_by_both)
            if not offered and (choice := "".join(unit for unit in side if unit not in strays)):
                yield Arm(device, choice)

    return render(arms()) + "".join(strays)


def _join_additions(theirs: Sequence[str], ours: Sequence[str], *, in_code: bool = False) -> str:
    """Joins the lines that both sides added at one point.

    The remote's are first, unless that would put ours under its heading, date or label.
    """
    shorter, longer = sorted((theirs, ours), key=len)
    if longer[: len(shorter)] == shorter and (
        not shorter or shorter == longer or any(map(has_words, shorter))
    ):
        return "".join(longer)
    other, mine = Outline(theirs), Outline(ours)
    for outer, inner in ((other, mine), (mine, other)):
        if _contains(outer.root, inner.root):
            return outer.render()
    if in_code:
        return "".join((*theirs, *ours))
    other.end = mine.end or other.end
    _take_in(other.root, mine.root, other.end)
    return other.render()


def _contains(outer: Line, inner: Line) -> bool:
    """Whether all that is under `inner` is under `outer` too, in one run and in the same place."""
    lines, run = list(outer.below()), [line.text for line in inner.below()]
    first = next((at for at, text in enumerate(run) if has_words(text)), None)
    if first is None or len(run) > len(lines):
        return False
    whole, wanted = ("\0" + "\0".join(texts) + "\0" for texts in ([line.text for line in lines], run))
    starts = itertools.accumulate((len(line.text) + 1 for line in lines), initial=0)
    return any(
        outer in (line.parent, line.holder) and whole.startswith(wanted, start)
        for start, line in zip(starts, lines[first:], strict=False)
    )


def _take_in(theirs: Line, ours: Line, gap: str = "") -> None:
    """Puts what is under `ours` under `theirs`. `gap` parts the two runs."""
    if _contains(theirs, ours):
        return
    if _contains(ours, theirs):
        theirs.children = ours.children
        return
    shared = _shared_start(theirs.children, ours.children)
    other, mine = theirs.children[shared:], ours.children[shared:]
    known = dict(_keyed(other))
    twins = dict(zip(ours.children[:shared], theirs.children, strict=False))
    twins |= {line: known[key] for key, line in _keyed(mine) if key in known and _are_one(line, known[key])}
    for line, twin in twins.items():
        _take_in(twin, line)
    own = [line for line in mine if line not in twins]
    theirs.children[shared:] = _arranged(other, own)
    added = set(own)
    for before, line in itertools.pairwise(theirs.children):
        if (before in added) != (line in added):
            is_one_list = (
                before.kind is line.kind is Kind.ITEM and is_item(before.text) and is_item(line.text)
            )
            line.gap = "" if is_one_list else line.gap or gap


def _shared_start(theirs: Sequence[Line], ours: Sequence[Line]) -> int:
    count = sum(1 for _ in itertools.takewhile(lambda pair: _are_one(*pair), zip(theirs, ours, strict=False)))
    while count and not has_words(ours[count - 1].text):
        count -= 1
    return count


def _arranged(theirs: Sequence[Line], ours: Sequence[Line]) -> list[Line]:
    """The items of both, then each side's text in one piece, then the sections of both."""
    sides = [_ranked(theirs), _ranked(ours)]
    other, mine = ([rank for rank, _ in side if Kind.ITEM < rank[0] < Kind.HEADING] for side in sides)
    is_ours_first = bool(other and mine) and max(other) > mine[0] and max(mine) <= other[0]
    for side, turn in zip(sides, (is_ours_first, not is_ours_first), strict=True):
        side[:] = [((Kind.PROSE, turn) if Kind.ITEM < r[0] < Kind.HEADING else r, line) for r, line in side]
    return [line for _, line in heapq.merge(*sides, key=lambda pair: pair[0])]


def _ranked(lines: Sequence[Line]) -> list[tuple[tuple[Kind, int], Line]]:
    """Each line with its rank. A rule takes that of the line after it."""
    ranked: list[tuple[tuple[Kind, int], Line]] = []
    for line in reversed(lines):
        rank = (Kind.PROSE, 0) if line.kind is Kind.TITLE else line.rank
        ranked.append((ranked[-1][0] if ranked and not has_words(line.text) else rank, line))
    return ranked[::-1]


def _are_one(one: Line, other: Line) -> bool:
    """Whether two lines are one. Two items with different lines under them only share a name."""
    if one.text != other.text:
        return False
    is_open = one.kind is not Kind.ITEM or not one.children or not other.children
    return is_open or _contains(one, other) or _contains(other, one)


def _keyed(lines: Sequence[Line]) -> Iterator[tuple[Hashable, Line]]:
    """The lines that mean the same wherever they are among `lines`. Prose may say whom the rest is about."""
    repeats: Counter[Hashable] = Counter()
    after_prose = after_few_words = False
    for paragraph in _paragraphs(lines):
        text = "".join(line.text for line in paragraph)
        for line in paragraph:
            if line.kind is Kind.PROSE or (line.kind is Kind.TITLE and not line.children):
                after_prose = True
                after_few_words = after_few_words or len(text) < _DISTINCTIVE_LENGTH
                stands_alone = not after_few_words
            elif line.kind is Kind.ITEM:
                stands_alone = is_item(line.text.lstrip()) or (
                    len(line.span) > 1 and len(text) >= _DISTINCTIVE_LENGTH
                )
            else:
                stands_alone = line.kind is Kind.HEADING or not after_prose
            if stands_alone:
                repeats[text] += 1
                yield (text, repeats[text]), line


def _paragraphs(lines: Sequence[Line]) -> list[list[Line]]:
    """Any line that is not prose is one by itself."""
    found: list[list[Line]] = []
    for line in lines:
        if found and not line.gap and line.kind is found[-1][-1].kind is Kind.PROSE:
            found[-1].append(line)
        else:
            found.append([line])
    return found
