"""The files that wait for a person. Each cycle leaves the list, so that the agent can be told at no cost."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.store import notes
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.state import read_record, write_record
from dsh_memsync.store.survey import drops_in
from dsh_memsync.sync.holds import Holds
from dsh_memsync.sync.merge import identity
from dsh_memsync.sync.scan import Scan


class Hold(enum.StrEnum):
    SECRET = "secret"
    PURGED = "purged"
    VANISHED = "vanished"
    """Anything that the loss guard holds."""
    SIZE = "size"
    EDITED = "edited"
    """This and the next two are changes that the device's role may not push."""
    DELETED = "deleted"
    BINARY = "binary"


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


def kinds_of_hold(folder: Folder, found: Scan, holds: Holds) -> dict[str, Hold]:
    return {
        **dict.fromkeys(found.too_big, Hold.SIZE),
        **{path: Hold.PURGED if identity(path) in holds.purged else Hold.SECRET for path in found.suspects},
        **dict.fromkeys(holds.losses.held, Hold.VANISHED),
        **{path: _forbidden_change(folder, path) for path in found.forbidden},
    }


def _forbidden_change(folder: Folder, path: str) -> Hold:
    data = folder.read_bytes(path)
    return Hold.DELETED if data is None else Hold.BINARY if notes.decode(data) is None else Hold.EDITED


def _why_forbidden(folder: Folder, path: str) -> str:
    rule = "this device is readOnly" if folder.config.read_only else "a child pushes only new drops"
    return {
        Hold.DELETED: f"it was deleted here, and {rule}. Run `dsh-memsync resolve --send` to bring it back.",
        Hold.BINARY: f"it is not text, and {rule}. Copy it to a primary, or move it to private/.",
        Hold.EDITED: f"it was written here, and {rule}. Run `dsh-memsync resolve --send` to make it a drop.",
    }[_forbidden_change(folder, path)]
