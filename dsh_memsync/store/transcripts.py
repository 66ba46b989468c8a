"""The transcripts in `inbox/`: adding a turn, and what waits to be distilled."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dsh_memsync.durable import append_to_file, write_file
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import is_transcript_in
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.names import numbered

PROCESSING = ".processing-"
"""dsh-mm renames a transcript so while it distils, and a kill leaves the name."""


@dataclass(frozen=True)
class Transcript:
    path: str
    size: int
    modified: float

    @property
    def name(self) -> str:
        return self.path.removeprefix("inbox/").removeprefix(PROCESSING)


def heading(now: datetime, label: str) -> str:
    return f"## {now:%H:%M} · {label}\n\n"


def add_turn(folder: Folder, turn: str, paragraphs: Sequence[str], now: datetime) -> None:
    """A drop can have the day's name, and text added to that would sync. So it takes the next name."""
    data = (heading(now, f"turn {turn}") + "\n\n".join(paragraphs) + "\n").encode(errors="replace")
    with write_lock(folder):
        for path in numbered(f"inbox/{now:%Y-%m-%d}.md"):
            if not folder.exists(path):
                folder.read(path)  # raises if inbox/ is a symlink
                write_file(folder.root / path, data, 0o600, folder.scratch)
                return
            if not (folder.root / path).is_symlink() and is_transcript_in(folder, path):
                append_to_file(folder.root / path, b"\n" + data)
                return


def waiting_transcripts(folder: Folder) -> list[Transcript]:
    """Oldest first."""
    found = []
    for path, entry in folder.files_in("inbox"):
        with contextlib.suppress(OSError):
            is_litter = not path.lower().endswith((".md", ".txt"))
            is_left_over = entry.name.startswith(PROCESSING) and folder.read(path, 1)
            if not is_litter and (is_left_over or is_transcript_in(folder, path)):
                found.append(Transcript(path, entry.stat().st_size, entry.stat().st_mtime))
    return sorted((one for one in found if one.size), key=lambda one: (one.name[:10], one.modified))
