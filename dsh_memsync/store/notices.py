"""What the running daemon wants `status` to say."""

from collections.abc import Sequence
from pathlib import Path

from dsh_memsync.store.state import read_record, write_record


def read_notices(state: Path) -> list[str]:
    return read_record(state / "notices.json", lambda notices: list(notices)) or []


def post_notices(state: Path, notices: Sequence[str]) -> None:
    if list(notices) != read_notices(state):
        write_record(state / "notices.json", {"notices": notices})
