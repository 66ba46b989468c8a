"""The record that a writer leaves: it wakes the loop at once and names the commit."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.durable import write_unflushed
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.state import read_record


@dataclass(frozen=True)
class Write:
    tool: str
    paths: Sequence[str]
    removed: Sequence[str] = ()
    """Those of `paths` that it deleted or moved away."""


def writes_dir(folder: Folder) -> Path:
    return folder.state / "writes"


def record_write(folder: Folder, tool: str, paths: Sequence[str], removed: Sequence[str] = ()) -> None:
    """Call it under the write lock that covered the change.

    It is not flushed: without it a commit is named "edit", and many deletions are held for a decision.
    """
    writes_dir(folder).mkdir(exist_ok=True)
    record = writes_dir(folder) / f"{time.time_ns()}-{os.getpid()}.json"
    scratch = folder.state / f"write-{os.getpid()}"
    write_unflushed(scratch, json.dumps(vars(Write(tool, paths, removed))).encode())
    os.replace(scratch, record)


def pending_writes(folder: Folder) -> dict[Path, Write]:
    """Oldest first. Delete each record's file once its paths are committed."""
    files = sorted(writes_dir(folder).glob("*.json"))
    return {file: read_record(file, Write) or Write("edit", ()) for file in files}
