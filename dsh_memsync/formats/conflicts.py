"""Conflict blocks: two or more versions of a passage, side by side in the live file."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from dsh_memsync.errors import UsageError
from dsh_memsync.formats import header
from dsh_memsync.formats.fields import Field
from dsh_memsync.formats.lines import BOM, bom_of, one_line, split_lines

_BOTH = "both"
_END = "end"
_MARKER = re.compile(r"(?i)\s*+<!--\s*+conflict:([^<>\r\n]{1,200})-->\s*+")
_NUMBER = re.compile(r" \(\d+\)$")


@dataclass(frozen=True)
class Arm:
    device: str
    text: str


@dataclass(frozen=True)
class Block:
    id: str
    """From its text, so that it names the same block after the file has changed elsewhere."""
    arms: list[Arm]
    after: str
    """The last line of text above it."""


def marker_of(line: str) -> str | None:
    """The name in a marker line: a device's, or "end". None for any other line."""
    found = _MARKER.fullmatch(line)
    if not found or not (name := found[1].strip()):
        return None
    return _END if name.casefold() == _END else name


def split_units(text: str) -> list[str]:
    """The lines of `text`, with each whole block as one item. A marker with no end is a plain line."""
    units: list[str] = []
    starts: dict[str, int] = {}
    for line in split_lines(text):
        name = marker_of(line)
        if name == _END and starts:
            first = next(iter(starts.values()))
            units[first:] = ["".join(units[first:]) + line]
            starts.clear()
            continue
        if name and name != _END:
            # The arms of a block have different names, so an earlier use was left over from another block.
            while name in starts:
                del starts[next(iter(starts))]
            starts[name] = len(units)
        units.append(line)
    return units


def arms_of(unit: str) -> list[Arm]:
    """The versions in one of `split_units`. Empty for a plain line."""
    arms: list[tuple[str, list[str]]] = []
    for line in split_lines(unit)[:-1]:
        if name := marker_of(line):
            arms.append((name, []))
        else:
            arms[-1][1].append(line)
    return [Arm(name, "".join(lines)) for name, lines in arms]


def render(arms: Iterable[Arm]) -> str:
    """A block of `arms`. Those with the same text appear once, and a single version needs no block."""
    devices: dict[str, str] = {}
    for arm in arms:
        devices.setdefault(arm.text, arm.device)
    if len(devices) < 2:
        return "".join(devices)
    taken = {_END, _BOTH}
    parts = []
    for text, device in devices.items():
        wanted = one_line(re.sub("[<>]", " ", device))[:100] or "device"
        names = itertools.chain([wanted], (f"{wanted} ({number})" for number in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        parts.append(f"<!-- conflict: {name} -->\n{text}")
    return "".join(parts) + f"<!-- conflict: {_END} -->\n"


def has_block(text: str) -> bool:
    return "<!--" in text and bool(_devices_in(text))


def _devices_in(text: str) -> list[str]:
    units = split_units(text.removeprefix(BOM))
    return list(dict.fromkeys(arm.device for unit in units for arm in arms_of(unit)))


def settle(text: str, keep: str) -> str:
    """Replaces each block by the version of device `keep`, or by all versions for "both".

    A block that has no version from that device stays.
    """
    devices = _devices_in(text)
    if not devices:
        raise UsageError("it holds no conflict block")
    if keep.casefold() != _BOTH and not _chosen([Arm(name, "") for name in devices], keep):
        raise UsageError(f"--keep must be one of: {', '.join([*devices, _BOTH])}")
    return _settled(text, lambda block: _chosen(block.arms, keep))


def settle_block(text: str, block_id: str, keep: str) -> str:
    """Settles the one block with that id. `keep` is the exact name of one of its arms, or "both"."""
    wanted = next((block for block in blocks_in(text) if block.id == block_id), None)
    if wanted is None:
        raise UsageError("that conflict block has been settled or changed meanwhile")
    if not (chosen := [arm for arm in wanted.arms if keep in (arm.device, _BOTH)]):
        raise UsageError(f"keep must be one of: {', '.join([*(arm.device for arm in wanted.arms), _BOTH])}")
    return _settled(text, lambda block: chosen if block.id == block_id else [])


def blocks_in(text: str) -> list[Block]:
    return [block for _, block in _units(_parsed(text).body) if block]


def _parsed(text: str) -> header.Document:
    """The header and the body. Two rules around a marker are no header: that block must be settled."""
    document = header.parse(text)
    if any(marker_of(line) for field in document.fields for line in split_lines(field.raw)):
        return document.as_body()
    return document


def _units(body: str) -> Iterator[tuple[str, Block | None]]:
    repeats: Counter[str] = Counter()
    above = ""
    for unit in split_units(body):
        if arms := arms_of(unit):
            repeats[digest := hashlib.sha256(unit.encode()).hexdigest()[:12]] += 1
            yield unit, Block(f"{digest}-{repeats[digest]}", arms, above)
        else:
            above = unit.strip() or above
            yield unit, None


def _settled(text: str, choose: Callable[[Block], list[Arm]]) -> str:
    document = _parsed(text)
    body, at_top = [], document.has_header
    for unit, block in _units(document.body):
        arms, chosen = (block.arms, choose(block)) if block else ([], [])
        at_top = at_top and (bool(arms) or not unit.strip())
        if chosen and at_top and (settled := _with_choice(document, arms, chosen)):
            document = settled
        else:
            body += [arm.text for arm in chosen] or [unit]
    return replace(document, body="".join(body)).render()


def _with_choice(document: header.Document, arms: list[Arm], chosen: list[Arm]) -> header.Document | None:
    """None unless the block offers versions of the header or of one key.

    The first choice goes in the header, and any other stays there as comments.
    """
    first, *others = (arm.text for arm in chosen)
    comments = "".join(f"# {line}" for text in others for line in split_lines(text))
    if any(arm.text.strip() == document.header_text.removeprefix(BOM).strip() for arm in arms):
        if not (new := header.parse(bom_of(document.opening) + first)).has_header or new.body:
            return None
        return replace(new, fields=(*new.fields, new.syntax("", comments)))
    if field := _disputed_field(document, arms):
        taken = replace(field, raw=first + comments)
        return replace(document, fields=tuple(taken if one is field else one for one in document.fields))
    return None


def _chosen(arms: list[Arm], keep: str) -> list[Arm]:
    if keep.casefold() == _BOTH:
        return list(arms)
    # "laptop" also means "laptop (2)": both are that device's text.
    return [arm for arm in arms if keep.casefold() in _spellings(arm.device)]


def _spellings(device: str) -> tuple[str, str]:
    return device.casefold(), _NUMBER.sub("", device).casefold()


def _disputed_field(document: header.Document, arms: list[Arm]) -> Field | None:
    """The header line that this block offers versions of, if it is such a block."""
    offered = [document.syntax.split(split_lines(arm.text)) for arm in arms]
    keys = {tuple(field.key for field in fields) for fields in offered}
    if len(keys) != 1 or len(key := keys.pop()) != 1:
        return None
    field = next((field for field in reversed(document.fields) if field.key == key[0]), None)
    is_offered = field and (field.key or field.data) and any(one.data == field.data for (one,) in offered)
    return field if is_offered else None
