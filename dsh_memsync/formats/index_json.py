"""The format of `index.json`, and when one is right."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dsh_memsync.formats.dates import normal_date
from dsh_memsync.formats.notes import Summary

Entry = dict[str, Any]
_DATES = ("created", "updated")
_REQUIRED = ("id", "title", "tags", *_DATES, "size")
_LINKS = ("related", "supersedes", "supersededBy")
_flat_json = json.JSONEncoder(ensure_ascii=False).encode
_ENTRIES_IN_A_PIECE = 250
_START = b'{"version":1,"notes":[{"id":'


def entry_for(note_id: str, note: Summary, earlier: Mapping[str, Any], fallback_date: str) -> Entry:
    """Dates that the note lacks, and keys that are not ours, carry over from its `earlier` entry."""
    kept = {key: _date_in(earlier, key) for key in _DATES}
    created = note.created or kept["created"] or note.updated or fallback_date
    links = dict(zip(_LINKS, (list(note.related), note.supersedes, note.superseded_by), strict=True))
    return {
        "id": note_id,
        "title": note.title,
        "tags": list(note.tags),
        "created": created,
        "updated": note.updated or kept["updated"] or created,
        "size": note.size,
        **{key: value for key, value in links.items() if value or key in earlier},
        **{key: value for key, value in earlier.items() if key not in (*_REQUIRED, *_LINKS)},
    }


def _date_in(entry: Mapping[str, Any], key: str) -> str:
    value = entry.get(key)
    return normal_date(value) if isinstance(value, str) else ""


def agrees(found: Mapping[str, Any], wanted: Entry) -> bool:
    """Optional keys are not compared: versions of the plugin differ on them, and must not be corrected."""
    return all(
        found.get(key) == wanted[key] or (key in _DATES and _date_in(found, key) == wanted[key])
        for key in _REQUIRED
    )


def as_read_elsewhere(found: Mapping[str, Any], wanted: Entry) -> Entry:
    """`wanted`, with the title, tags and dates that another program read in what seems the same file."""
    read = {key: _date_in(found, key) for key in _DATES} | {key: found.get(key) for key in ("title", "tags")}
    is_whole = all(read[key] for key in (*_DATES, "title")) and isinstance(read["tags"], list)
    return wanted | read if is_whole and found.get("size") == wanted["size"] else wanted


def is_newest_first(entries: Sequence[Entry]) -> bool:
    return all(a >= b for a, b in itertools.pairwise(_date_in(entry, "created") for entry in entries))


def parse(data: bytes | None) -> list[Entry] | None:
    """None when the index is missing, unparsable or of the wrong shape."""
    try:
        index = json.loads((data or b"").decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    entries = index.get("notes") if isinstance(index, dict) and index.get("version") == 1 else None
    if isinstance(entries, list) and all(
        isinstance(e, dict) and isinstance(e.get("id"), str) for e in entries
    ):
        return entries
    return None


def is_foreign(data: bytes) -> bool:
    """Whether a file has text, and is neither an index nor the start of one."""
    start = b"".join(data[:200].split())[: len(_START)]
    return not _START.startswith(start) and bool(re.search(rb"\w", data)) and parse(data) is None


def render_entry(entry: Entry) -> bytes:
    """One entry as it stands in the file. These are cached, so one change does not render them all."""
    lines = [f"      {_flat_json(key)}: {_render_value(value)}" for key, value in entry.items()]
    return b"    {\n%b\n    }" % ",\n".join(lines).encode(errors="replace")


def _render_value(value: object) -> str:
    """`json` is several times slower when it indents, so it does that only for a value that is not ours."""
    if isinstance(value, str):
        return _flat_json(value)
    if type(value) is int or value == []:
        return str(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "[\n        " + ",\n        ".join(map(_flat_json, value)) + "\n      ]"
    return json.dumps(value, ensure_ascii=False, indent=2).replace("\n", "\n      ")


def render(entries: Iterable[bytes]) -> Iterator[bytes]:
    """The file in pieces, since it can be tens of megabytes."""
    yield b'{\n  "version": 1,\n  "notes": ['
    rest, is_empty = iter(entries), True
    while some := list(itertools.islice(rest, _ENTRIES_IN_A_PIECE)):
        yield (b"\n" if is_empty else b",\n") + b",\n".join(some)
        is_empty = False
    yield b"]\n}\n" if is_empty else b"\n  ]\n}\n"
