"""Text that both sides added: all of it is kept, and what they both wrote appears once."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dsh_memsync.store.outline import atoms, has_words, heading_level, is_item

# Two entries may each end in a paragraph such as "Done.", and each needs its own.
_DISTINCTIVE_LENGTH = 40


@dataclass
class _Section:
    level: int = 0
    opening: list[str] = field(default_factory=list)
    """The heading, and the blank lines before it."""
    body: list[str] = field(default_factory=list)
    children: dict[tuple[str, int], "_Section"] = field(default_factory=dict)


def join(theirs: Sequence[str], ours: Sequence[str], *, in_code: bool = False) -> list[str]:
    """Two runs added at one place, the remote's first. Each line stays under the heading that it had."""
    if not theirs or not ours or theirs == ours:
        return list(theirs or ours)
    if in_code:
        return _longer_if_nested(theirs, ours) or [*theirs, *ours]
    return list(_join_sections(_outline(theirs), _outline(ours)))


def _outline(lines: Sequence[str]) -> _Section:
    path = [_Section()]
    repeats: Counter[tuple[int, str]] = Counter()
    for atom in atoms(lines):
        level = heading_level(atom)
        if not level:
            path[-1].body.append(atom)
            continue
        section = _Section(level, [*_pop_blanks(path[-1].body), atom])
        while path[-1].level >= level:
            path.pop()
        repeats[id(path[-1]), atom] += 1
        path[-1].children[atom, repeats[id(path[-1]), atom]] = section
        path.append(section)
    return path[0]


def _pop_blanks(lines: list[str]) -> list[str]:
    count = sum(1 for _ in itertools.takewhile(lambda line: not line.strip(), reversed(lines)))
    return [lines.pop() for _ in range(count)][::-1]


def _join_sections(theirs: _Section, ours: _Section) -> Iterator[str]:
    yield from theirs.opening or ours.opening
    yield from _join_bodies(theirs.body, ours.body)
    children = ours.children | theirs.children
    # A deeper heading after a shallower one would become part of it.
    for key in sorted({**theirs.children, **ours.children}, key=lambda key: -children[key].level):
        yield from _join_sections(theirs.children.get(key, _Section()), ours.children.get(key, _Section()))


def _join_bodies(theirs: list[str], ours: list[str]) -> list[str]:
    if not theirs or not ours or theirs == ours:
        return theirs or ours
    if longer := _longer_if_nested(theirs, ours):
        return longer
    shared = sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(theirs, ours, strict=False))
    )
    while shared and not has_words(ours[shared - 1]):
        shared -= 1
    rest = _without_paragraphs_of(theirs, ours[shared:])
    first = next((at for at, atom in enumerate(rest) if atom.strip()), None)
    last = next((atom for atom in reversed(theirs) if atom.strip()), "")
    if first is not None and is_item(rest[first]) and is_item(last):
        # The two lists become one.
        head = list(theirs)
        blanks = _pop_blanks(head)
        return [*head, *rest[first:], *(blanks if rest[-1].strip() else [])]
    return [*theirs, *rest]


def _longer_if_nested(one: Sequence[str], other: Sequence[str]) -> list[str]:
    """The run that holds the whole of the other, if one does."""
    shorter, longer = sorted((one, other), key=len)
    inside = "\0" + "\0".join(shorter) + "\0" in "\0" + "\0".join(longer) + "\0"
    return list(longer) if inside and any(map(has_words, shorter)) else []


def _paragraphs(lines: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(run) for _, run in itertools.groupby(lines, key=lambda line: bool(line.strip()))]


def _without_paragraphs_of(theirs: Sequence[str], ours: Sequence[str]) -> list[str]:
    known = {run for run in _paragraphs(theirs) if sum(map(len, run)) >= _DISTINCTIVE_LENGTH}
    kept: list[str] = []
    for run in _paragraphs(ours):
        if run in known:
            _pop_blanks(kept)
        else:
            kept += run
    return kept


def without_doubled_items(merged: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> str:
    """Drops the second copy of an item that both sides put in the same list, wherever in it."""
    in_ours, in_theirs = Counter(_in_context(ours)), Counter(_in_context(theirs))
    seen: Counter[tuple[str, str, str]] = Counter()
    kept = []
    for key in _in_context(merged):
        seen[key] += 1
        counts = in_ours[key], in_theirs[key]
        if not (is_item(key[-1]) and all(counts) and seen[key] > max(counts)):
            kept.append(key[-1])
    return "".join(kept)


def _in_context(lines: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each atom, after its headings and the line such as "Monday:" that introduces its list."""
    headings, place, label = [""] * 7, "", ""
    for atom in atoms(lines):
        if level := heading_level(atom):
            headings[level:] = [atom] + [""] * (6 - level)
            place, label = "".join(headings), ""
        elif not is_item(atom) and atom.rstrip().endswith((":", "：", "**")):
            label = atom
        yield place, label, atom
