"""Merges a note's header, key by key."""

from collections import Counter
from collections.abc import Sequence

from dsh_memsync.store import header
from dsh_memsync.store.dates import parse_date
from dsh_memsync.store.header import Field

_SETS = ("tags", "related")


def merge_fields(
    base: Sequence[Field], ours: Sequence[Field], theirs: Sequence[Field]
) -> tuple[list[Field], list[tuple[Field, Field]]]:
    """The merged fields, and ours and theirs for each key where the remote's value displaced ours."""
    before, mine, other = (_by_key(fields) for fields in (base, ours, theirs))
    merged, disputed = [], []
    for key in other | mine:
        old, our, their = before.get(key), mine.get(key), other.get(key)
        if old in (our, their) or our == their:
            field = their if our == old else our
        elif our is None or their is None:
            field = our or their
        elif (field := _reconcile(old, our, their)) is None:
            field = their
            disputed.append((our, their))
        if field:
            merged.append(field)
    return merged, disputed


def _by_key(fields: Sequence[Field]) -> dict[tuple[str, int], Field]:
    repeats: Counter[str] = Counter()
    numbered = {}
    for field in fields:
        repeats[field.key] += 1
        numbered[field.key, repeats[field.key]] = field
    return numbered


def _reconcile(base: Field | None, ours: Field, theirs: Field) -> Field | None:
    """None when only a person can choose."""
    below = [line.strip() for field in (ours, theirs) for line in header.split_lines(field.raw)[1:]]
    if ours.key in _SETS and all(line[:1] in ("-", "") for line in below):
        return _merge_set(base.items if base else (), ours, theirs)
    if any(below) or not ours.key:
        return None
    dates = parse_date(ours.value), parse_date(theirs.value)
    if dates[0] and dates[1] and (ours.key == "updated" or dates[0] == dates[1]):
        return ours if dates[0] > dates[1] else theirs
    if ours.value == theirs.value or (base and ours.value == base.value):
        return theirs
    return ours if base and theirs.value == base.value else None


def _merge_set(base: tuple[str, ...], ours: Field, theirs: Field) -> Field:
    removed = set(base) - (set(ours.items) & set(theirs.items))
    items = tuple(item for item in dict.fromkeys((*theirs.items, *ours.items)) if item not in removed)
    for field in (theirs, ours):
        if field.items == items:
            return field
    listed = ", ".join(header.quote(item) if set(item) & set(",，、;；[]\"'") else item for item in items)
    is_yaml_list = "[" in theirs.raw or "[" in listed or "\n" in theirs.raw.strip()
    return Field(theirs.key, f"{theirs.key}: [{listed}]\n" if is_yaml_list else f"{theirs.key}: {listed}\n")
