"""Small JSON records that processes leave for each other.

Most can be worked out again, so a damaged one reads as absent. A *lasting* one cannot, and never does.
"""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from dsh_memsync.durable import write_file
from dsh_memsync.errors import DamagedRecordError, PausedError

T = TypeVar("T")
_VERSION = 2
"""Version 1 had no `format` and no `check`."""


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


def _check(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())


def read_lasting(path: Path, build: Callable[..., T]) -> T | None:
    """None only when there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format", 1)) > _VERSION:
            raise PausedError(f"{path} was written by a later dsh-memsync. Upgrade this one.")
        if version > 1 and fields.pop("check") != _check(fields):
            raise DamagedRecordError(path)
        return build(**fields)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, AttributeError, KeyError):
        raise DamagedRecordError(path) from None


def write_lasting(path: Path, fields: dict[str, Any]) -> None:
    write_record(path, {"format": _VERSION, "check": _check(fields), **fields})
