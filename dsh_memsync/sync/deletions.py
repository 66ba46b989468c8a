"""Tells an accident, such as `rm -r notes`, from the deletion of a few files. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

MINUTE = 60
_LEAST_FILES = 10


@dataclass(frozen=True)
class Lost:
    mode: str
    oid: str
    at: float
    """When a cycle first missed it."""


@dataclass(frozen=True)
class Deletions:
    held: Mapping[str, Lost] = field(default_factory=dict)
    slipped: Mapping[str, Lost] = field(default_factory=dict)
    """Committed before the accident could be seen for one."""
    recent: Mapping[str, Lost] = field(default_factory=dict)
    """Committed, and perhaps the start of an accident."""


def top_of(path: str) -> str:
    """The files beside the top-level folders count as one more."""
    return path.partition("/")[0] if "/" in path else ""


def judge(
    before: Deletions, missing: Mapping[str, Lost], committed: Callable[[], Iterable[str]], now: float
) -> Deletions:
    """`missing` are the committed files that vanished, not through a tool or a move. `committed` is all."""
    held = {path: lost for path, lost in before.held.items() if path in missing}
    slipped = before.slipped if held else {}
    fresh = {path: lost for path, lost in missing.items() if path not in held}
    if not fresh:
        return Deletions(held, slipped, before.recent)
    recent = {
        p: lost for p, lost in before.recent.items() if abs(now - lost.at) <= MINUTE and p not in missing
    }
    tops = {top_of(path) for path, lost in held.items() if abs(now - lost.at) <= MINUTE}
    if tops or len(recent) + len(fresh) >= _LEAST_FILES:
        counts = Counter(map(top_of, recent | fresh))
        totals = Counter(map(top_of, {*committed(), *recent}))
        halved = {top for top, count in counts.items() if 2 * count > totals[top]}
        # `rm -r *` takes the small folders along, and those are part of the same accident.
        if tops or any(counts[top] >= _LEAST_FILES for top in halved):
            tops |= halved
    return Deletions(
        held | {path: lost for path, lost in fresh.items() if top_of(path) in tops},
        {**slipped, **{path: lost for path, lost in recent.items() if top_of(path) in tops}},
        {path: lost for path, lost in (recent | fresh).items() if top_of(path) not in tops},
    )
