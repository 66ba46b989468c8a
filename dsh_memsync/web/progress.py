"""What the requests that take long are doing, for the page to show."""

import contextlib
import threading
import time
from collections.abc import Iterator

from dsh_memsync.daemon.control import Control
from dsh_memsync.daemon.notify import Notifier

_QUIET_SECONDS = 0.7


class Progress(Control):
    def __init__(self) -> None:
        super().__init__(Notifier({}))
        self._requests: dict[int, tuple[float, str]] = {}
        """By thread: when it began, and its last line."""

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        self._requests[threading.get_ident()] = (time.monotonic(), "")
        try:
            yield
        finally:
            del self._requests[threading.get_ident()]

    def progress(self, text: str) -> None:
        if found := self._requests.get(threading.get_ident()):
            self._requests[threading.get_ident()] = (found[0], text)

    @property
    def line(self) -> str:
        before = time.monotonic() - _QUIET_SECONDS
        return next((line for start, line in self._requests.copy().values() if line and start <= before), "")
