"""The one door through which tools change the files of a primary."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import datetime

from dsh_memsync.config import Config
from dsh_memsync.durable import flush_folders
from dsh_memsync.errors import MemsyncError, NotFoundError, RoleError
from dsh_memsync.store import notes
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.names import numbered
from dsh_memsync.store.secrets import refuse_secrets
from dsh_memsync.store.swap import Swapper
from dsh_memsync.store.trash import trash_folder
from dsh_memsync.store.writes import record_write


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


class Edit:
    """Collects changes. They are made in order when the `editing` block ends, and not at all if it raises."""

    def __init__(self, folder: Folder, *, is_new_text: bool) -> None:
        self._folder = folder
        self._is_new_text = is_new_text
        self._seen: dict[str, bytes | None] = {}
        self._steps: list[tuple[str, bytes | str]] = []
        """A path with its new content, or with where it moves to."""
        self._targets: set[str] = set()

    def _bytes(self, path: str) -> bytes | None:
        if path not in self._seen:
            self._seen[path] = self._folder.read_bytes(path)
        return self._seen[path]

    def read(self, path: str) -> str | None:
        return decoded(self._folder, path, self._bytes(path))

    def read_if_text(self, path: str) -> str | None:
        data = self._bytes(path)
        return None if data is None else notes.decode(data)

    def require(self, path: str) -> str:
        text = self.read(path)
        if text is None:
            raise NotFoundError(f"There is no file {path} in the memory.")
        return text

    def is_free(self, path: str) -> bool:
        return self._bytes(path) is None and not self._folder.exists(path) and path not in self._targets

    def write(self, path: str, text: str | bytes) -> None:
        """At most once for a path."""
        data = text.encode() if isinstance(text, str) else text
        if data != self._bytes(path):
            if self._is_new_text:
                refuse_secrets(self._folder.config, data, self._bytes(path))
            self._steps.append((path, data))

    def move(self, path: str, wanted: str) -> str:
        """Returns the path that the file gets, since it overwrites nothing."""
        if self._bytes(path) is None:
            raise NotFoundError(f"There is no file {path} in the memory.")
        target = next(filter(self.is_free, numbered(wanted)))
        self._steps.append((path, target))
        self._targets.add(target)
        return target

    def trash(self, path: str, now: datetime) -> str:
        return self.move(path, f"{trash_folder(now)}/{path}")

    def _apply(self, tool: str) -> None:
        folder = self._folder
        paths = sorted({path for path, _ in self._steps} | self._targets)
        if not paths:
            return
        record_write(folder, tool, paths, [path for path, change in self._steps if isinstance(change, str)])
        with contextlib.closing(Swapper(folder)) as swapper:
            for path, change in self._steps:
                if isinstance(change, str):
                    swapper.move(path, change)
                else:
                    swapper.write(path, change, self._seen[path])
        flush_folders({(folder.root / path).parent for path in paths})


def why_not_writable(config: Config) -> str:
    if config.read_only:
        return "This device is readOnly. Use another, or run `dsh-memsync config set readOnly false`."
    return (
        "Only a primary can change the memory, and this device is a child. Make the change there, or send it "
        "with memory_inbox or `dsh-memsync drop`."
    )


@contextlib.contextmanager
def editing(folder: Folder, tool: str, *, is_new_text: bool = True) -> Iterator[Edit]:
    """When it ends the changes are on disk, and a running loop commits them under the name `tool`.

    A secret in new text is refused. One in text that is only moved is left to the commit's guard.
    """
    if not folder.config.writes_everything:
        raise RoleError(why_not_writable(folder.config))
    with write_lock(folder):
        edit = Edit(folder, is_new_text=is_new_text)
        yield edit
        edit._apply(tool)
