"""The memory inside a process that serves an agent: the DSH bridge, or the MCP server."""

import contextlib
import os
import threading
import time

from dsh_memsync.agent.tools import call_tool
from dsh_memsync.config import Source
from dsh_memsync.config.load import LiveConfig
from dsh_memsync.curation.jobs import HostModel, note_closing
from dsh_memsync.daemon.control import Control, Notifier, OutOfTime, on_stop_signals
from dsh_memsync.daemon.embedded import EmbeddedDaemon
from dsh_memsync.daemon.jobs import JobRunner
from dsh_memsync.errors import MemsyncError
from dsh_memsync.service.access import Access

_PULL_SECONDS = 1.5
_WARM_SECONDS = 0.1
# With the pull, it is less than the 5 s that DSH's shim waits for a prompt.
INDEX_SECONDS = 2


class Host:
    """Create it in the main thread: it takes over the signals that stop the process. Any thread may call."""

    def __init__(self, source: Source, model: HostModel | None = None) -> None:
        self._live = LiveConfig(source)
        self._reporter = Control(Notifier({}))
        self._access = Access(self._live.current, self._reporter, stays=True)
        self._embedded = EmbeddedDaemon(source, self._reporter)
        self._job_runner = JobRunner(self._live.current, model)
        on_stop_signals(self._exit)
        self._wrote = threading.Event()
        threading.Thread(target=self._keep_warm, daemon=True).start()

    def _keep_warm(self) -> None:
        """Brings the index up to date after each answer has gone, so that the next call need not."""
        threading.Thread(target=self._access.dictionary.prepare, daemon=True).start()
        while True:
            time.sleep(_WARM_SECONDS)
            self._wrote.clear()
            with contextlib.suppress(MemsyncError, OSError):  # the first search meets the same, and says so
                self._access.ask(lambda _: None)
            self._wrote.wait()

    @property
    def access(self) -> Access:
        """With the configuration as it is now."""
        self._live.refresh()
        self._access.use(self._live.current)
        return self._access

    def call(self, name: str, arguments: object, access: Access | None = None) -> str:
        """`access` is for a process that serves several readers."""
        try:
            result = call_tool(access or self.access, name, arguments)
        except OutOfTime:
            raise MemsyncError("The agent is closing, so the sync was left for its next start.") from None
        if result.wrote:
            self._embedded.look_now()
            self._wrote.set()
        return result.text

    def catch_up(self) -> None:
        """For the start of a conversation. A pull that takes longer goes on in the background."""
        config = self.access.config
        self._access.index.doubt()
        if config.uses_git and config.auto_pull:
            self._embedded.sync_soon(config, push=False).join(_PULL_SECONDS)

    def end_turn(self) -> None:
        config = self.access.config
        if config.uses_git and config.push_on_turn_end and not config.read_only:
            self._embedded.sync_soon(config, push=True)

    def end_conversations(self) -> None:
        with contextlib.suppress(MemsyncError, OSError):  # the other triggers still come
            note_closing(self._access.folder)

    def hurry(self) -> None:
        """Gives the calls that wait for the network a few more seconds."""
        self._reporter.stop()

    def close(self) -> None:
        self.hurry()
        self._job_runner.close()
        self.end_conversations()
        self._embedded.stop()

    def _exit(self) -> None:
        self.close()
        os._exit(0)  # the main thread is still reading standard input
