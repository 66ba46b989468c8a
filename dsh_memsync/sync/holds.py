"""What the guards remember between cycles. It is in `.git`, since it cannot be worked out again."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dsh_memsync.store.state import read_record, write_record
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.deletions import Deletions, Lost


@dataclass(frozen=True)
class Holds:
    allowed: Sequence[str] = field(default_factory=list)
    """The digests of the secrets that a person has let through."""
    purged: Sequence[str] = field(default_factory=list)
    """Files that lost text when the remote's history was rewritten, and that had been edited here."""
    deletions: Deletions = field(default_factory=Deletions)


def _file(clone: Clone) -> Path:
    return clone.record("holds")


def _read(allowed: list[str], purged: list[str], deletions: Mapping[str, Any]) -> Holds:
    groups = {name: {path: Lost(**lost) for path, lost in group.items()} for name, group in deletions.items()}
    return Holds(allowed, purged, Deletions(**groups))


def read_holds(clone: Clone) -> Holds:
    return read_record(_file(clone), _read) or Holds()


def write_holds(clone: Clone, holds: Holds) -> None:
    """Call it under the write lock."""
    if holds != read_holds(clone):
        write_record(_file(clone), asdict(holds))
