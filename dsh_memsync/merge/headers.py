"""Merges two versions of a header, key by key at any depth."""

from collections.abc import Sequence

from dsh_memsync.formats.dates import parse_date
from dsh_memsync.formats.fields import Field, Fields, by_key, in_order, indent_of
from dsh_memsync.formats.header import Document
from dsh_memsync.formats.stamps import is_stamp, time_of, without_stamps

_SETS = ("tags", "related", "aliases", "keywords")
_Pair = tuple[Field, Field]
"""Ours and theirs. In a mapping they differ only where a person must choose."""


def merge_headers(base: Document, ours: Document, theirs: Document) -> tuple[Document, list[tuple[str, str]]]:
    """A document with the merged header, and our text and theirs wherever theirs has displaced ours."""
    forms = {(side.syntax, side.is_in_braces) for side in (ours, theirs) if side.has_header}
    if len(forms) > 1 or not _keys_can_be_paired(base.fields, ours.fields, theirs.fields):
        before, mine, other = ((side.syntax, without_stamps(side).fields) for side in (base, ours, theirs))
        if before in (mine, other):
            return theirs if mine == before else ours, []
        return theirs, [(ours.header_text.lstrip(), theirs.header_text.lstrip())]
    pairs = _merge(base.fields, ours.fields, theirs.fields)
    if not pairs and not (ours.has_header and theirs.has_header):
        return Document("", (), "", ""), []
    frame = theirs if theirs.has_header else ours
    merged = Document(frame.opening, in_order(their for _, their in pairs), frame.closing, "")
    return merged, [(our.raw, their.raw) for our, their in pairs if our != their]


def _keys_can_be_paired(*versions: Fields) -> bool:
    """False if both sides changed a key that is repeated: nothing says which of its lines is which."""
    groups: list[dict[str, list[Field]]] = [{} for _ in versions]
    for group, fields in zip(groups, versions, strict=True):
        for field in fields:
            group.setdefault(field.key, []).append(field)
    repeated = {key for group in groups for key, fields in group.items() if len(fields) > 1}
    return all(len({tuple(group.get(key, ())) for group in groups}) < len(groups) for key in repeated)


def _merge(base: Fields, ours: Fields, theirs: Fields) -> list[_Pair]:
    """Each merged field twice: as it is if we win each dispute, and if they do."""
    indent = indent_of((*theirs, *ours))
    before, mine, other = (by_key(_indented(fields, indent)) for fields in (base, ours, theirs))
    merged = []
    for key in other | mine:
        old, our, their = before.get(key), mine.get(key), other.get(key)
        if our and their and old not in (our, their) and our != their:
            merged.append(_reconcile(old, our, their))
        elif field := their if our == old else our if their == old else our or their:
            merged.append((field, field))
    return merged


def _indented(fields: Fields, indent: str) -> Sequence[Field]:
    own = indent_of(fields)
    return fields if own == indent else [field.indented(own, indent) for field in fields]


def _reconcile(base: Field | None, ours: Field, theirs: Field) -> _Pair:
    """For a key that both sides changed. A comment that either side added stays."""
    inner = (base.children if base else (), ours.children, theirs.children)
    if ours.children and theirs.children and _keys_can_be_paired(*inner):
        pairs = _merge(*inner)
        our, their = (theirs.with_children(in_order(pair[side] for pair in pairs)) for side in (0, 1))
    elif one := _one_value(base, ours, theirs):
        our = their = one
    else:
        return ours, theirs
    known = set(base.remarks if base else ())
    added = dict.fromkeys(remark for remark in (*theirs.remarks, *ours.remarks) if remark not in known)
    return our.with_remarks(added), their.with_remarks(added)


def _one_value(base: Field | None, ours: Field, theirs: Field) -> Field | None:
    """None when only a person can choose."""
    if not ours.key:
        return None
    if ours.key in _SETS and ours.is_flat and theirs.is_flat:
        removed = set(base.items if base else ()) - (set(ours.items) & set(theirs.items))
        items = tuple(item for item in dict.fromkeys((*theirs.items, *ours.items)) if item not in removed)
        return ours if ours.items == items != theirs.items else theirs.with_items(items, like=ours)
    if ours.data == theirs.data or (base and ours.data == base.data):
        return theirs
    if base and theirs.data == base.data:
        return ours
    if is_stamp(ours) and is_stamp(theirs):
        mine, other = time_of(ours), time_of(theirs)
        is_later = mine and (not other or mine > other)
        return ours if is_later or not theirs.value else theirs
    mine = parse_date(ours.value)
    return theirs if mine and mine == parse_date(theirs.value) else None
