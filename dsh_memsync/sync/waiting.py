"""What goes on while the remote keeps a process waiting: the wait is shown, and edits are still committed.

The process that has the sync lock makes those commits, between two looks at its git. So no second process
moves the branch under a cycle.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from dsh_memsync.config import Config, load
from dsh_memsync.errors import BusyError, ConfigError
from dsh_memsync.failures import ConfigChangedError
from dsh_memsync.progress import Reporter
from dsh_memsync.store.folder import Folder, version_of
from dsh_memsync.store.locks import remote_lock, waiting_since

_SECONDS_BEFORE_COMMITS = 0.5
_SECONDS_BEFORE_SHOWN = 2.0


def config_version(config: Config) -> str | None:
    return version_of(config.source.file.resolve())


class Wait(contextlib.ExitStack):
    """One call to the remote, for `status` to see. A call that is answered soon writes nothing."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._state = folder.state
        self._start = time.monotonic()
        self._is_shown = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def show_if_long(self) -> None:
        if self.seconds >= _SECONDS_BEFORE_SHOWN and not self._is_shown and not waiting_since(self._state):
            with contextlib.suppress(BusyError, OSError):
                self.enter_context(remote_lock(self._state, time.time() - self.seconds))
                self._is_shown = True


class WaitingReporter(Reporter):
    """Give it to a clone in place of `reporter`, and make that clone's calls to the remote `at_remote`."""

    def __init__(self, folder: Folder, reporter: Reporter) -> None:
        self._folder = folder
        self._reporter = reporter
        self._config_version = config_version(folder.config)
        self._on_tick: Callable[[], None] | None = None
        self.was_long = False
        """Whether the last call took so long that a person may have changed something meanwhile."""

    @contextlib.contextmanager
    def at_remote(self, commit_if_due: Callable[[], None]) -> Iterator[None]:
        """`commit_if_due` is called a few times a second, so the branch may have moved afterwards."""
        has_told = self.was_long = False

        def tick() -> None:
            nonlocal has_told
            wait.show_if_long()
            if wait.seconds >= _SECONDS_BEFORE_SHOWN and not has_told:
                has_told, limit = True, self._folder.config.git_timeout_seconds
                self._reporter.progress(f"Waiting for the remote, which has {limit:g} s to answer")
            if wait.seconds >= _SECONDS_BEFORE_COMMITS:
                self.was_long = True
                commit_if_due()

        with Wait(self._folder) as wait:
            self._on_tick = tick
            try:
                yield
            finally:
                self._on_tick = None

    def require_same_config(self) -> None:
        """A new one may keep on the device what the old one would commit and push."""
        config = self._folder.config
        if config_version(config) == self._config_version:
            return
        with contextlib.suppress(ConfigError):
            # The cycle itself sets `branch`, when it follows a renaming.
            if replace(load(config.source), branch=config.branch) == config:
                return
        raise ConfigChangedError(config.source.file)

    def waiting(self) -> None:
        self._reporter.waiting()
        if tick := self._on_tick:
            self._on_tick = None  # the commit may wait for the write lock
            try:
                tick()
            finally:
                self._on_tick = tick

    def alive(self) -> None:
        self._reporter.alive()

    def arriving(self, staged: Mapping[str, str]) -> None:
        self._reporter.arriving(staged)

    def progress(self, text: str) -> None:
        self._reporter.progress(text)

    def transferring(self, text: str, seconds: float) -> None:
        self._reporter.transferring(text, seconds)
