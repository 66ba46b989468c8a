"""Keeps the vectors of search by meaning in step, through a process that ends and takes the model with it."""

import contextlib
import logging
import pickle
import subprocess
import sys
from dataclasses import replace

from dsh_memsync.config import Config
from dsh_memsync.daemon.schedule import RESCAN_SECONDS
from dsh_memsync.store.changes import changes_since
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.meaning import NOT_BUILT, read_state, turn_off, write_state

log = logging.getLogger(__name__)

_BUILDER = "dsh_memsync.meaning.build"
# A search embeds the last few changes by itself, so there is no hurry.
_SECONDS_BETWEEN_BUILDS = 10.0
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 60.0, 3600.0


class Embedding:
    """The watch loop calls `look` at each turn, which never waits for the builder."""

    def __init__(self) -> None:
        self._builder: subprocess.Popen[bytes] | None = None
        self._config: Config | None = None
        self._mark: str | None = None
        self._not_before = self._rescan_at = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._said = ""

    def look(self, folder: Folder, now: float) -> None:
        if folder.config != self._config:
            self.stop()
            self._config, self._mark = folder.config, None
            self._not_before, self._rescan_at, self._retry_seconds = 0.0, 0.0, _FIRST_RETRY_SECONDS
            if not folder.config.search_model:
                turn_off(folder)
        if self._builder and (code := self._builder.poll()) is not None:
            self.stop()
            self._ended(folder, now, f"exit code {code}" if code else "")
        is_free = folder.config.search_model and not self._builder and now >= self._not_before
        if is_free and self._is_due(folder, now):
            try:
                self._start(folder.config)
            except OSError as error:
                self._ended(folder, now, str(error))

    def stop(self) -> None:
        """The next builder goes on from the last batch."""
        if builder := self._builder:
            self._builder = None
            with builder:
                builder.kill()

    def _is_due(self, folder: Folder, now: float) -> bool:
        from dsh_memsync.search.searched import is_watched

        changes = changes_since(folder, self._mark, waits=False)
        self._mark = changes.mark
        if changes.mark:
            has_changed = changes.paths is None or any(map(is_watched, changes.paths))
        else:  # no events come
            has_changed = now >= self._rescan_at
        return has_changed or bool(read_state(folder).trouble)

    def _start(self, config: Config) -> None:
        command, nowhere = [sys.executable, "-P", "-X", "utf8", "-m", _BUILDER], subprocess.DEVNULL
        self._builder = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere)
        assert self._builder.stdin
        with contextlib.suppress(OSError):  # it has ended, and the next look learns how
            self._builder.stdin.write(pickle.dumps(config))

    def _ended(self, folder: Folder, now: float, failure: str) -> None:
        self._rescan_at = now + RESCAN_SECONDS
        if not failure:
            self._not_before = now + _SECONDS_BETWEEN_BUILDS
            self._retry_seconds, self._said = _FIRST_RETRY_SECONDS, ""
            return
        self._not_before = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)
        if (state := read_state(folder)).trouble in ("", NOT_BUILT):  # it could not say why
            trouble = f"Building the vectors failed ({failure}). Run `dsh-memsync reindex`, which says why."
            write_state(folder, state := replace(state, trouble=trouble, progress=""))
        if self._said != state.trouble:
            self._said = state.trouble
            log.warning("Search goes by words alone. %s", state.trouble)
