"""Merges the body of a Markdown file, line by line. Every line here ends in LF."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dsh_memsync.store.conflicts import Arm, arms_of, marker_of, render, split_units
from dsh_memsync.store.outline import fence_after
from dsh_memsync.sync.merge.additions import join, without_doubled_items
from dsh_memsync.sync.merge.align import revision


@dataclass(frozen=True)
class Sides:
    """The devices that name a block's arms."""

    ours: str
    theirs: str


@dataclass
class _Dispute:
    """Neighbouring lines that both sides changed differently."""

    ours: list[str]
    theirs: list[str]


def merge_lines(base: str, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    """`sides` is called only if a block is needed."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    units = [split_units(text) for text in (base, ours, theirs)]
    merged = [
        piece if isinstance(piece, str) else two_versions("".join(piece.ours), "".join(piece.theirs), sides())
        for piece in _pieces(units[0], units[1], units[2], sides)
    ]
    return without_doubled_items(split_units("".join(merged)), units[1], units[2])


def two_versions(ours: str, theirs: str, sides: Sides) -> str:
    return render([Arm(sides.theirs, theirs), Arm(sides.ours, ours)])


def _pieces(
    base: list[str], ours: list[str], theirs: list[str], sides: Callable[[], Sides]
) -> list[str | _Dispute]:
    by_us, by_them = revision(base, ours), revision(base, theirs)
    pieces: list[str | _Dispute] = []
    fence = ""
    for at, line in enumerate(base):
        pieces += join(by_them.added[at], by_us.added[at], in_code=bool(fence))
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
    return pieces + list(join(by_them.added[-1], by_us.added[-1], in_code=bool(fence)))


def _merge_blocks(base: str, ours: list[str], theirs: list[str], sides: Sides) -> str:
    """Both sides changed a line or block, and at least one of the three is a block."""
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
