"""Reads a `cordis.patch.yml`, and adds or removes rows. Every other byte of it stays. Pure."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode, SequenceNode

from dsh_memsync.config.load import compose
from dsh_memsync.errors import ConfigError
from dsh_memsync.formats.lines import append_lines, bom_of, newline_of

Row = dict[str, Node]
INSERTED = "(inserted)"
"""A key that `rows` gives to each row that adds a plugin, and does not just change one."""


def fields(node: Node | None) -> Row:
    return {str(key.value): value for key, value in node.value} if isinstance(node, MappingNode) else {}


def text_of(row: Row, key: str) -> str:
    node = row.get(key)
    return node.value if isinstance(node, ScalarNode) else ""


def is_set(row: Row, key: str) -> bool:
    return text_of(row, key).lower() == "true"


def _top(text: str, file: Path) -> SequenceNode | None:
    node = compose(text, file)
    if node is not None and not isinstance(node, SequenceNode):
        raise ConfigError(
            f"{file} must be a list of rows, or DSH does not start. Correct it, then run this again."
        )
    return node


def _items(top: SequenceNode | None) -> Iterator[tuple[SequenceNode, Node]]:
    """Each row with the list that holds it. An `insert` that holds one row stands for that row."""
    for item in top.value if top else ():
        assert top
        inserted = fields(item).get("insert")
        if isinstance(inserted, SequenceNode) and len(inserted.value) > 1:
            yield from ((inserted, inner) for inner in inserted.value)
        else:
            yield top, item


def _row(item: Node) -> Row:
    inserted = fields(item).get("insert")
    return fields(inserted.value[0] if isinstance(inserted, SequenceNode) and inserted.value else item)


def rows(text: str, file: Path) -> list[Row]:
    """Inserted rows and changes to rows alike, in order."""
    top = _top(text, file)
    return [
        _row(item) | ({INSERTED: item} if owner is not top or "insert" in fields(item) else {})
        for owner, item in _items(top)
    ]


def with_members(row: Row) -> Iterator[Row]:
    """The row and, if it adds a group that is on, the rows in that group. DSH finds those by id too."""
    yield row
    members = row.get("config")
    is_on = INSERTED in row and is_set(row, "group") and not is_set(row, "disabled")
    if is_on and isinstance(members, SequenceNode):
        for member in members.value:
            yield from with_members(fields(member) | {INSERTED: member})


def with_rows(text: str, file: Path, new: Sequence[Mapping[str, Any]]) -> str:
    """Adds them at the end."""
    top = _top(text, file)
    if top and top.flow_style and top.value:
        end = top.value[-1].end_mark.index
        return text[:end] + "".join(f", {json.dumps(row, ensure_ascii=False)}" for row in new) + text[end:]
    before, after, indent = text, "", ""
    if top and top.flow_style:
        before = text[: top.start_mark.index].rstrip(" ")
        after = text[top.end_mark.index :].lstrip(" ").removeprefix(newline_of(text))
    elif top:
        before, after, indent = (
            text[: top.end_mark.index],
            text[top.end_mark.index :],
            " " * top.start_mark.column,
        )
    return append_lines(before, (indent + line for line in _as_yaml(new)), newline_of(text)) + after


def _as_yaml(new: Sequence[Mapping[str, Any]]) -> list[str]:
    yaml, output = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump(list(new), output)
    return output.getvalue().splitlines()


def without_rows(text: str, file: Path, is_unwanted: Callable[[Row], bool]) -> str:
    """With no row left it holds `[]`, since anything but a list stops DSH from starting."""
    while found := [(owner, item) for owner, item in _items(_top(text, file)) if is_unwanted(_row(item))]:
        owner, item = found[-1]
        start, end = _flow_span(owner, item) if owner.flow_style else _block_span(text, item)
        is_last = len(owner.value) == 1 and not owner.flow_style
        text = text[:start] + ("[]" + newline_of(text) if is_last else "") + text[end:]
    return text


def _flow_span(owner: SequenceNode, item: Node) -> tuple[int, int]:
    """With one of the commas beside it."""
    at = owner.value.index(item)
    if at:
        return owner.value[at - 1].end_mark.index, item.end_mark.index
    if len(owner.value) > 1:
        return item.start_mark.index, owner.value[1].start_mark.index
    return item.start_mark.index, owner.end_mark.index - 1


def _block_span(text: str, item: Node) -> tuple[int, int]:
    """Whole lines. The item's own end would take in the comments that follow it."""
    last = item
    while isinstance(last, CollectionNode) and not last.flow_style:
        key, last = last.value[-1] if isinstance(last, MappingNode) else (None, last.value[-1])
        if key and last.start_mark.index == last.end_mark.index:  # an empty value is marked at the next row
            last = key
    start = text.rfind("\n", 0, text.rindex("-", 0, item.start_mark.index)) + 1
    return start or len(bom_of(text)), text.find("\n", last.end_mark.index - 1) + 1 or len(text)
