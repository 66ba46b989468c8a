"""What the process that serves the page holds open. Any thread may use it."""

import threading
from collections.abc import Callable

from dsh_memsync.agent.access import Access
from dsh_memsync.config import Config, Source
from dsh_memsync.daemon.reload import LiveConfig
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.setup import uses_repository
from dsh_memsync.sync.status import Status, read_status
from dsh_memsync.sync.tally import Tally
from dsh_memsync.web.jobs import Jobs
from dsh_memsync.web.progress import Progress
from dsh_memsync.web.revisions import Revisions


class Site:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.pulse = Progress()
        self.jobs = Jobs()
        self.revisions = Revisions()
        self.settings_lock = threading.Lock()
        self.after_write: Callable[[], None] = lambda: None
        self._live = LiveConfig(source)
        self._access = Access(self._live.current, self.pulse, stays=True)
        self._tally = Tally()
        self._status_lock = threading.Lock()

    @property
    def access(self) -> Access:
        """With the configuration as it is now."""
        with self.settings_lock:
            self._live.refresh()
            self._access.use(self._live.current)
        return self._access

    @property
    def config(self) -> Config:
        return self.access.config

    @property
    def folder(self) -> Folder:
        return self.access.folder

    def clone(self) -> Clone | None:
        folder = self.folder
        return Clone(folder, self.pulse) if uses_repository(folder) else None

    def status(self) -> Status:
        with self._status_lock:
            return read_status(self.config, self._tally)

    def close(self) -> None:
        self._access.close()
