"""Merges two versions of a header, key by key at any depth."""

import re
from collections import Counter
from collections.abc import Sequence

from dsh_memsync.formats.dates import parse_date
from dsh_memsync.formats.fields import Field
from dsh_memsync.formats.header import Fields, in_order
from dsh_memsync.formats.notes import is_stamp

_SETS = ("tags", "related", "aliases", "keywords")
_UNCLEAR_DATE = re.compile(r"(?i)\d\d?[-/.]\d\d?[-/.]\d{2,4}[\d\s,:apmt]*")
Dispute = tuple[Field, Field]
"""Ours and theirs. In a mapping they differ only where a person must choose."""


def merge_fields(base: Fields, ours: Fields, theirs: Fields) -> tuple[Fields, list[Dispute]]:
    """The merged fields, and the disputes, in which the remote's value has displaced ours."""
    pairs = _merge(base, ours, theirs)
    return in_order(their for _, their in pairs), [(our, their) for our, their in pairs if our != their]


def _merge(base: Fields, ours: Fields, theirs: Fields) -> list[Dispute]:
    """Each merged field twice: as it is if we win each dispute, and if they do."""
    before, mine, other = (_by_key(fields) for fields in (base, ours, theirs))
    merged = []
    for key in other | mine:
        old, our, their = before.get(key), mine.get(key), other.get(key)
        if our and their and old not in (our, their) and our != their:
            merged.append(_reconcile(old, our, their))
        elif field := their if our == old else our if their == old else our or their:
            merged.append((field, field))
    return merged


def _by_key(fields: Sequence[Field]) -> dict[tuple[str, int], Field]:
    repeats: Counter[str] = Counter()
    numbered = {}
    for field in fields:
        repeats[field.key] += 1
        numbered[field.key, repeats[field.key]] = field
    return numbered


def _reconcile(base: Field | None, ours: Field, theirs: Field) -> Dispute:
    """For a key that both sides changed. A comment that either side added stays."""
    if _are_laid_out_alike(ours.children, theirs.children):
        pairs = _merge(base.children if base else (), ours.children, theirs.children)
        our, their = (theirs.with_children(in_order(pair[side] for pair in pairs)) for side in (0, 1))
    elif one := _one_value(base, ours, theirs):
        our = their = one
    else:
        return ours, theirs
    added = [remark for remark in (*theirs.remarks, *ours.remarks) if not base or remark not in base.remarks]
    return our.with_remarks(dict.fromkeys(added)), their.with_remarks(dict.fromkeys(added))


def _are_laid_out_alike(ours: Fields, theirs: Fields) -> bool:
    """Whether both are mappings whose lines can stand side by side."""
    return bool(ours and theirs) and len({field.indent for field in (*ours, *theirs) if field.key}) == 1


def _one_value(base: Field | None, ours: Field, theirs: Field) -> Field | None:
    """None when only a person can choose."""
    if not ours.key:
        return None
    if ours.key in _SETS and not any(isinstance(field.data, dict) for field in (ours, theirs)):
        removed = set(base.items if base else ()) - (set(ours.items) & set(theirs.items))
        items = tuple(item for item in dict.fromkeys((*theirs.items, *ours.items)) if item not in removed)
        return ours if ours.items == items != theirs.items else theirs.with_items(items)
    if ours.data == theirs.data or (base and ours.data == base.data):
        return theirs
    if base and theirs.data == base.data:
        return ours
    mine, other = parse_date(ours.value), parse_date(theirs.value)
    if mine and other and (is_stamp(ours.key) or mine == other):
        return ours if mine > other else theirs
    if is_stamp(ours.key) and all(map(_is_a_date, (ours.value, theirs.value))):
        return ours if mine or not theirs.value else theirs
    return None


def _is_a_date(value: str) -> bool:
    """Also one that is empty, or whose day cannot be told from its month."""
    return not value or bool(parse_date(value) or _UNCLEAR_DATE.fullmatch(value))
