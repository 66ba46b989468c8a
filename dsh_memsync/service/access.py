"""What one process holds open of a memory. Most functions of `service/` take it first."""

import copy
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from dsh_memsync.config import Config
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.notebook import Line
from dsh_memsync.progress import Reporter
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.project import as_name, project_at
from dsh_memsync.repo.setup import uses_repository
from dsh_memsync.search.dictionary import Dictionary
from dsh_memsync.search.index import Index
from dsh_memsync.search.rank import Asker
from dsh_memsync.search.tables import Tables
from dsh_memsync.service.meaning import Meaning
from dsh_memsync.service.seen import Seen
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.local_text import LocalText

T = TypeVar("T")


class Access:
    """One reader's way into a memory: the configuration, the search index, and what it has seen."""

    def __init__(self, config: Config, reporter: Reporter, *, stays: bool) -> None:
        """`stays` is for a process that will ask many times."""
        self.config = config
        self.reporter = reporter
        self.seen = Seen()
        self.project = ""
        """The one that the reader works in, if any."""
        self.shown_lines: dict[int, Line] = {}
        """What this process last showed at each line number of the notebook."""
        self._stays = stays
        self._lock = threading.Lock()
        self.index = Index(self.folder, reporter.progress, follows=stays)
        self.dictionary = Dictionary(self.folder.state, reporter.progress)
        self.meaning = Meaning(self.folder, self.index, reporter)

    @property
    def folder(self) -> Folder:
        return Folder(self.config)

    def asker(self) -> Asker:
        """For a question inside `ask`."""
        return Asker(self.dictionary, local_now(), self.project, self.meaning.closeness)

    def local_text(self) -> LocalText:
        """By the rules as they are now."""
        return LocalText(self.folder)

    def clone(self) -> Clone | None:
        """None if the folder is not under git."""
        return Clone(self.folder, self.reporter) if uses_repository(self.folder) else None

    def work_in(self, project: str | None = None, *, directory: str = os.curdir) -> None:
        """Sets the reader's project: the one that is named, "" for none, or else that of `directory`."""
        self.project = project_at(directory, self.config.dir) if project is None else as_name(project)

    def for_reader(self, seen: Seen) -> "Access":
        """The same memory and index, for one request of a reader that has its own record."""
        view = copy.copy(self)
        view.seen = seen
        return view

    def ask(self, question: Callable[[Tables], T]) -> T:
        return self.index.ask(question)

    def use(self, config: Config) -> None:
        """Takes up a configuration that may have changed."""
        with self._lock:
            before, self.config = self.config, config
            if config.dir != before.dir:
                self.close()
                self.index = Index(self.folder, self.reporter.progress, follows=self._stays)
                self.meaning = Meaning(self.folder, self.index, self.reporter)
            self.index.use(self.folder)
            self.meaning.use(self.folder)

    def close(self) -> None:
        self.index.close()
        self.dictionary.close()
