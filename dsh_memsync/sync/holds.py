"""What the guards remember between cycles. It is in `.git`, since it cannot be worked out again."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dsh_memsync.errors import DamagedRecordError
from dsh_memsync.store.state import read_lasting, write_lasting
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.losses import Losses, Lost


@dataclass(frozen=True)
class Holds:
    allowed: Sequence[str] = field(default_factory=list)
    """The digests of the secrets that a person has let through."""
    purged: Sequence[str] = field(default_factory=list)
    """Files that lost text when the remote's history was rewritten, and that had been edited here."""
    losses: Losses = field(default_factory=Losses)


def _file(clone: Clone) -> Path:
    return clone.record("holds")


def _read(allowed: list[str], purged: list[str], deletions: Mapping[str, Any]) -> Holds:
    groups = {name: {path: Lost(**lost) for path, lost in group.items()} for name, group in deletions.items()}
    return Holds(allowed, purged, Losses(**groups))


def read_holds(clone: Clone) -> Holds:
    return read_lasting(_file(clone), _read) or Holds()


def write_holds(clone: Clone, holds: Holds) -> None:
    """Call it under the write lock."""
    with contextlib.suppress(DamagedRecordError):
        if holds == read_holds(clone):
            return
    write_lasting(
        _file(clone), {"allowed": holds.allowed, "purged": holds.purged, "deletions": asdict(holds.losses)}
    )
