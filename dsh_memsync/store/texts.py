"""Reading the folder's files as text."""

import contextlib
from collections.abc import Callable, Iterator

from dsh_memsync.errors import MemsyncError
from dsh_memsync.store import notes
from dsh_memsync.store.folder import Folder


def read_text(folder: Folder, path: str) -> str | None:
    """None when no file is there."""
    return decoded(folder, path, folder.read_bytes(path))


def texts_in(folder: Folder, top: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Each wanted file under `top` that can be read as text, in order. "" is the folder's own files."""
    for path in sorted(path for path, _ in folder.files_in(top, deep=bool(top)) if is_wanted(path)):
        with contextlib.suppress(OSError):
            data = folder.read_bytes(path)
            if data is not None and (text := notes.decode(data)) is not None:
                yield path, text


def decoded(folder: Folder, path: str, data: bytes | None) -> str | None:
    text = None if data is None else notes.decode(data)
    if data is not None and text is None:
        raise MemsyncError(f"{folder.root / path} is not UTF-8, so it is left as it is. Save it as UTF-8.")
    return text
