"""Small JSON records that processes leave for each other."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from dsh_memsync.durable import write_file

T = TypeVar("T")


def read_record(path: Path, build: Callable[..., T]) -> T | None:
    """Calls `build` with the record's fields. A record that is missing or damaged gives None."""
    try:
        return build(**json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return None


def write_record(path: Path, fields: dict[str, Any]) -> None:
    """Creates no folder: one that has just gone must stay gone."""
    path.parent.stat()
    write_file(path, json.dumps(fields).encode())
