"""Text that both sides added at one point. All of it is kept in its place, and what both wrote there once."""

import heapq
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from dsh_memsync.store.outline import has_words, is_item
from dsh_memsync.store.places import Kind, Line, Outline

# Two entries may each end in a paragraph such as "Done.", and each needs its own.
_DISTINCTIVE_LENGTH = 40


def join(theirs: Sequence[str], ours: Sequence[str], *, in_code: bool = False) -> str:
    """The remote's run is first, unless that would put our lines under its heading, date or label."""
    shorter, longer = sorted((theirs, ours), key=len)
    if longer[: len(shorter)] == shorter and (
        not shorter or shorter == longer or any(map(has_words, shorter))
    ):
        return "".join(longer)
    other, mine = Outline(theirs), Outline(ours)
    for outer, inner in ((other, mine), (mine, other)):
        if _holds(outer.root, inner.root):
            return outer.render()
    if in_code:
        return "".join((*theirs, *ours))
    other.end = mine.end or other.end
    _take_in(other.root, mine.root, other.end)
    return other.render()


def _holds(outer: Line, inner: Line) -> bool:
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
    if _holds(theirs, ours):
        return
    if _holds(ours, theirs):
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
    """A rule stays with the line after it."""
    ranked: list[tuple[tuple[Kind, int], Line]] = []
    for line in reversed(lines):
        rank = (Kind.PROSE, 0) if line.kind is Kind.TITLE else line.rank
        ranked.append((ranked[-1][0] if ranked and not has_words(line.text) else rank, line))
    return ranked[::-1]


def _are_one(one: Line, other: Line) -> bool:
    """Two items with different lines under them are two things of one name."""
    if one.text != other.text:
        return False
    is_open = one.kind is not Kind.ITEM or not one.children or not other.children
    return is_open or _holds(one, other) or _holds(other, one)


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
