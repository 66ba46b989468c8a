"""The files that wait for a person. Each cycle leaves the list, so that the agent can be told at no cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.store import notes
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.state import read_record, write_record
from dsh_memsync.store.survey import drops_in
from dsh_memsync.sync.scan import Scan


@dataclass(frozen=True)
class Decisions:
    blocks: Sequence[str]
    held: Mapping[str, str]


def _file(folder: Folder) -> Path:
    return folder.state / "decisions.json"


def read_decisions(folder: Folder) -> Decisions:
    return read_record(_file(folder), Decisions) or Decisions([], {})


def record_decisions(folder: Folder, decisions: Decisions) -> None:
    if decisions != read_decisions(folder):
        write_record(_file(folder), vars(decisions))


def held_files(folder: Folder, found: Scan) -> dict[str, str]:
    """Each with the reason. A readOnly device's drops are meant to stay."""
    drops = drops_in(folder) if folder.config.read_only and found.forbidden else {}
    return found.held | {path: _why_forbidden(folder, path) for path in found.forbidden if path not in drops}


def _why_forbidden(folder: Folder, path: str) -> str:
    rule = "this device is readOnly" if folder.config.read_only else "a child pushes only new drops"
    data = folder.read_bytes(path)
    if data is None:
        return f"it was deleted here, and {rule}. Run `dsh-memsync resolve --send` to bring it back."
    if notes.decode(data) is None:
        return f"it is not text, and {rule}. Copy it to a primary, or move it to private/."
    return f"it was written here, and {rule}. Run `dsh-memsync resolve --send` to make it a drop."
