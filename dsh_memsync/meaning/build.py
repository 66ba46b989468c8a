"""Gets the model and embeds every entry that has no vector. Run as a program, it does so for a daemon."""

import contextlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dsh_memsync.errors import LockTimeoutError, MeaningError, explain
from dsh_memsync.meaning.model import FILES
from dsh_memsync.search.index import Index
from dsh_memsync.search.tables import Tables
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import vectors_lock
from dsh_memsync.store.meaning import (
    NO_EXTRA,
    NOT_BUILT,
    has_extra,
    read_state,
    remove_vectors,
    write_state,
)

_SECONDS_BETWEEN_POSTS = 2.0


def build(folder: Folder, index: Index, progress: Callable[[str], None]) -> None:
    """One process builds at a time, and another shows its progress. `status` learns of a failure."""

    def relay() -> None:
        progress(read_state(folder).progress or "Waiting for another process, which builds the vectors")

    while True:
        before = read_state(folder)
        try:
            with vectors_lock(folder, relay):
                return _Builder(folder, index, progress).run()
        except LockTimeoutError:
            if read_state(folder) == before:
                raise


def get_model(folder: Folder, progress: Callable[[str], None]) -> Path:
    """The folder of `search.model`, which is downloaded if this device does not have it."""
    if not has_extra():
        raise MeaningError(NO_EXTRA)
    state = read_state(folder)
    if os.path.isabs(state.model):
        return Path(state.model)
    if state.files and all(Path(state.files, name).exists() for name in FILES):
        return Path(state.files)
    from dsh_memsync.meaning.download import download

    return download(state.model, folder.config.proxy, progress).absolute()


class _Builder:
    def __init__(self, folder: Folder, index: Index, progress: Callable[[str], None]) -> None:
        self._folder, self._index, self._show = folder, index, progress
        self._state = replace(read_state(folder), trouble=NOT_BUILT, progress="")
        self._next_post = time.monotonic() + _SECONDS_BETWEEN_POSTS

    def run(self) -> None:
        try:
            files = get_model(self._folder, self._progress)
            self._state = replace(self._state, files=str(files))
            from dsh_memsync.meaning.vectors import DamagedVectorsError

            try:
                self._embed(files)
            except DamagedVectorsError:
                self._embed(files)
        except Exception as error:
            failure = explain(error)
            write_state(self._folder, replace(self._state, trouble=str(failure)))
            raise failure from None
        write_state(self._folder, replace(self._state, trouble=""))

    def _embed(self, files: Path) -> None:
        from dsh_memsync.meaning.vectors import Vectors

        vectors = Vectors(self._folder, files)
        remove_vectors(self._folder, but=vectors.file)

        def missing(tables: Tables) -> dict[int, str]:
            return tables.paths_of_texts(vectors.keep_only(set(tables.text_keys().values())))

        paths, done = self._index.ask(missing), 0
        for stored in vectors.add(self._folder, paths):
            done += stored
            self._progress(f"Embedding for search by meaning: {done} of {len(paths)} entries")
        # What a search does, so that it is not the first to meet damage or a broken model.
        vectors.load()
        vectors.of_query("memory")

    def _progress(self, text: str) -> None:
        self._show(text)
        if time.monotonic() >= self._next_post:
            self._next_post = time.monotonic() + _SECONDS_BETWEEN_POSTS
            write_state(self._folder, replace(self._state, progress=text))


def _build_until_input_ends() -> None:
    def end_with_the_daemon() -> None:
        os.read(0, 1)
        os._exit(1)

    folder = Folder(pickle.load(sys.stdin.buffer))
    threading.Thread(target=end_with_the_daemon, daemon=True).start()
    with contextlib.closing(Index(folder, lambda _: None, follows=False)) as index:
        index.ask(Tables.searchable)  # before it yields the processor, since searches wait for this step
        if sys.platform != "win32":
            os.nice(10)
        build(folder, index, lambda _: None)


if __name__ == "__main__":
    _build_until_input_ends()
