"""Lines up two texts: which lines are equal, what became of the others, and the unified diff."""

import bisect
import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dsh_memsync.formats.conflicts import arms_of
from dsh_memsync.formats.lines import split_lines
from dsh_memsync.formats.places import Line, Outline, Place

# Comparing every line with every other is quadratic, so it is done only up to this many pairs.
_MOST_PAIRS = 10_000


@dataclass(frozen=True)
class Revision:
    became: list[list[str]]
    """For each base line: itself, its replacement, or nothing if it was deleted."""
    added: list[list[str]]
    """The new lines before each base line, and last those at the end."""


def revision(base: Outline, side: Outline) -> Revision:
    """What `side` did to each line of `base`."""
    before, after = base.source, side.source
    result = Revision([[] for _ in before], [[] for _ in range(len(before) + 1)])
    starts = {line.span.start: line for line in side.lines}
    old = new = 0
    for next_old, next_new in [*placed_matches(base, side), (len(before), len(after))]:
        if next_new > new:
            hunk = before[old:next_old], after[new:next_new]
            _explain_hunk(result, old, *hunk, _in_place(_pairs(*hunk), hunk[0], starts, new))
        if next_old < len(before):
            result.became[next_old].append(before[next_old])
        old, new = next_old + 1, next_new + 1
    return result


def placed_matches(a: Outline, b: Outline) -> list[tuple[int, int]]:
    """The positions of equal lines. Those in the same place go first, since a heading can be reworded."""
    numbers: dict[Place, int] = {}
    placed = (
        [
            f"{numbers.setdefault(place, len(numbers))} {line}"
            for place, line in zip(side.places(), side.source, strict=True)
        ]
        for side in (a, b)
    )
    sure = matches(*placed)
    found, i, j = list(sure), 0, 0
    for x, y in [*sure, (len(a.source), len(b.source))]:
        if x > i and y > j:
            found += [(i + p, j + q) for p, q in matches(a.source[i:x], b.source[j:y])]
        i, j = x + 1, y + 1
    return sorted(found)


def matches(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of equal lines, by a patience diff: difflib takes minutes on many repeated lines."""
    found: list[tuple[int, int]] = []
    pending = [(0, len(a), 0, len(b))]
    while pending:
        i, i_end, j, j_end = pending.pop()
        while i < i_end and j < j_end and a[i] == b[j]:
            found.append((i, j))
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and a[i_end - 1] == b[j_end - 1]:
            i_end, j_end = i_end - 1, j_end - 1
            found.append((i_end, j_end))
        anchors = [(i + x, j + y) for x, y in _anchors(a[i:i_end], b[j:j_end])]
        found += anchors
        for x, y in [*anchors, (i_end, j_end)] if anchors else []:
            if x > i and y > j:
                pending.append((i, x, j, y))
            i, j = x + 1, y + 1
    return sorted(found)


def _anchors(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int]]:
    in_a, in_b = Counter(a), Counter(b)
    places = {line: y for y, line in enumerate(b) if in_a[line] == in_b[line] == 1 and line.strip()}
    if places:
        return _longest_rising([(x, places[line]) for x, line in enumerate(a) if line in places])
    if not in_a.keys() & in_b.keys():
        return []
    if len(a) * len(b) <= _MOST_PAIRS:
        blocks = difflib.SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
        return [(x + step, y + step) for x, y, size in blocks for step in range(size)]
    # Only repeated lines are left: the first of a kind goes with the first, and so on.
    repeats: dict[str, list[int]] = {}
    for y in reversed(range(len(b))):
        repeats.setdefault(b[y], []).append(y)
    return _longest_rising([(x, repeats[line].pop()) for x, line in enumerate(a) if repeats.get(line)])


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    tails: list[int] = []
    before: list[int] = []
    for number, (_, y) in enumerate(pairs):
        length = bisect.bisect_left(tails, y, key=lambda earlier: pairs[earlier][1])
        before.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [number]
    chain, at = [], tails[-1]
    while at >= 0:
        chain.append(pairs[at])
        at = before[at]
    return chain[::-1]


def _in_place(
    pairs: Iterable[tuple[int, int]], old: Sequence[str], lines: Mapping[int, Line], start: int
) -> list[tuple[int, int]]:
    """The `pairs` but for lines under a new heading, date or label. The hunk begins at `start`."""
    kept: dict[int, int] = {}
    for x, y in pairs:
        above = [line.span.start - start for line in lines[start + y].above] if start + y in lines else []
        if arms_of(old[x]) or all(at < 0 or at in kept for at in above):
            kept[y] = x
    return [(x, y) for y, x in kept.items()]


def _explain_hunk(
    result: Revision, start: int, old: Sequence[str], new: Sequence[str], pairs: Sequence[tuple[int, int]]
) -> None:
    """Tells the edited lines of a hunk from those that were added next to them."""
    done = 0
    for number, (x, y) in enumerate(pairs):
        first, end = y, y + 1
        if not arms_of(new[y]):
            # A settled block becomes all the lines that were kept of its arms.
            offered = {line for arm in arms_of(old[x]) for line in split_lines(arm.text)}
            limit = pairs[number + 1][1] if number + 1 < len(pairs) else len(new)
            while first > done and new[first - 1] in offered:
                first -= 1
            while end < limit and new[end] in offered:
                end += 1
        result.added[start + x] += new[done:first]
        result.became[start + x] += new[first:end]
        done = end
    result.added[start + len(old)] += new[done:]


def _pairs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs lines in order, so that the pairs are as alike as possible. A blank line edits nothing."""
    xs, ys = ([at for at, line in enumerate(lines) if line.strip()] for lines in (old, new))
    if len(xs) * len(ys) > max(_MOST_PAIRS, len(xs), len(ys)):
        yield from zip(xs, ys, strict=False)
        return
    ours, theirs = [_pieces(old[x]) for x in xs], [_pieces(new[y]) for y in ys]
    best = [[0.0] * (len(ys) + 1) for _ in range(len(xs) + 1)]
    paired = set()
    for i in reversed(range(len(xs))):
        for j in reversed(range(len(ys))):
            together = best[i + 1][j + 1] + 0.01 + len(ours[i] & theirs[j]) / len(ours[i] | theirs[j])
            best[i][j] = max(together, best[i + 1][j], best[i][j + 1])
            if best[i][j] == together:
                paired.add((i, j))
    i = j = 0
    while i < len(xs) and j < len(ys):
        if (i, j) in paired:
            yield xs[i], ys[j]
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1


def _pieces(unit: str) -> set[str]:
    """The pairs of characters in a line, by which two lines are compared."""
    text = "".join(arm.text for arm in arms_of(unit)) or unit
    return {text[at : at + 2] for at in range(min(len(text), 400))}


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> Iterator[str]:
    """The diff's lines. Lines have no ends, here or in the result."""
    for number, hunk in enumerate(_Patience(old, new).get_grouped_opcodes()):
        if not number:
            yield from (f"--- {old_name}", f"+++ {new_name}")
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for kind, start, end, new_start, new_end in hunk:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[start:end])
            yield from (f"+{line}" for line in new[new_start:new_end] if kind != "equal")


class _Patience(difflib.SequenceMatcher[str]):
    """Lets difflib group the hunks of `matches`."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._blocks: list[difflib.Match] = []
        for x, y in matches(old, new):
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (x, y):
                self._blocks[-1] = last._replace(size=last.size + 1)
            else:
                self._blocks.append(difflib.Match(x, y, 1))
        self._blocks.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
