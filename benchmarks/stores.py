"""Memory folders made from a retrieval set: a folder with `notes.jsonl` and `queries.jsonl`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.config import Source, load
from dsh_memsync.config.edit import set_values
from dsh_memsync.progress import Reporter
from dsh_memsync.service.access import Access


@dataclass(frozen=True)
class Store:
    home: Path
    notes: list[dict]
    queries: list[dict]


def read_lines(file: Path) -> list[dict]:
    with open(file, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def write_notes(home: Path, notes: list[dict]) -> None:
    folder = home / "memory" / "notes"
    folder.mkdir(parents=True)
    for note in notes:
        header = f"title: {note['title']}\ncreated: 2026-01-01\nupdated: 2026-01-01"
        (folder / f"{note['id']}.md").write_text(
            f"---\n{header}\n---\n\n{note['content']}\n", encoding="utf-8"
        )


def opened(home: Path, model: str | None) -> Access:
    """With a `model`, its vectors are built first."""
    source = Source.locate(home)
    if model:
        set_values(source, {"search.model": model})
    access = Access(load(source), Reporter(), stays=True)
    if model:
        access.meaning.build()
    return access


def stores(data: Path, scratch: Path) -> Iterator[Store]:
    """One for each group of the set."""
    notes, queries = read_lines(data / "notes.jsonl"), read_lines(data / "queries.jsonl")
    for number, group in enumerate(dict.fromkeys(note.get("group") for note in notes)):
        ours, asked = ([row for row in rows if row.get("group") == group] for rows in (notes, queries))
        write_notes(home := scratch / f"{data.name}-{number}", ours)
        yield Store(home, ours, asked)
