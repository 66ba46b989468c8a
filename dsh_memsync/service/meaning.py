"""Search by meaning, as `Access` offers it. While `search.model` is not set, it imports none of that."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_memsync.errors import MeaningError, explain
from dsh_memsync.progress import Reporter
from dsh_memsync.search.index import Index
from dsh_memsync.search.tables import Tables
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import vectors_pid
from dsh_memsync.store.meaning import NO_EXTRA, read_state, turn_off, write_state

if TYPE_CHECKING:
    from dsh_memsync.meaning.closeness import Closeness


class Meaning:
    def __init__(self, folder: Folder, index: Index, reporter: Reporter) -> None:
        self._folder = folder
        self._index = index
        self._reporter = reporter
        self._closeness: Closeness | None = None

    def use(self, folder: Folder) -> None:
        """Takes up other settings for the same folder."""
        self._folder = folder
        if not folder.config.search_model:
            self._closeness = None

    def closeness(self, tables: Tables, text: str) -> Mapping[int, float] | None:
        """By each searchable entry's number, the cosine between `text` and its closest passage.

        Call it inside `Access.ask`. None when words alone must answer, and then `status` says why.
        It downloads nothing.
        """
        folder = self._folder
        if not (folder.config.search_model and text.strip() and folder.state.is_dir()):
            return None
        state, found, trouble = read_state(folder), None, ""
        if not (files := state.model if os.path.isabs(state.model) else state.files):
            return None
        try:
            from dsh_memsync.meaning.closeness import Closeness

            closeness = self._closeness = self._closeness or Closeness()
            found = closeness.to(text, tables, folder, Path(files))
        except ImportError as error:
            trouble = f"{error}. {NO_EXTRA}"
        except (MeaningError, OSError, MemoryError) as error:
            trouble = str(explain(error))
        if trouble != state.trouble and not vectors_pid(folder.state):
            write_state(folder, replace(state, trouble=trouble, progress=""))
        return found

    def build(self) -> None:
        """Downloads the model if need be, and builds every missing vector, with progress. Not inside `ask`.

        With no `search.model` it deletes the vectors. It creates no memory folder. Raises MemsyncError.
        """
        folder = self._folder
        if not folder.config.search_model:
            turn_off(folder)
            return
        from dsh_memsync.meaning.build import build, get_model

        if folder.root.is_dir():
            build(folder, self._index, self._reporter.progress)
        else:
            get_model(folder, self._reporter.progress)
