"""What the outside tells the daemon (hints and signals), and what the daemon tells it while it works."""

import contextlib
import logging
import math
import os
import queue
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, MutableMapping

from dsh_memsync.daemon.watcher import Hint
from dsh_memsync.progress import Reporter

log = logging.getLogger(__name__)

# systemd suggests two pings per timeout. Four leave room for one that is late or dropped.
_PINGS_PER_TIMEOUT = 4

_SECONDS_TO_FINISH = 3.0
_SECONDS_BEFORE_PROGRESS, _SECONDS_BETWEEN_PROGRESS = 1.0, 5.0
_SECONDS_OF_A_LONG_TRANSFER = 2.0


class Notifier:
    """Never raises or blocks, and does nothing outside systemd."""

    def __init__(self, environ: MutableMapping[str, str]) -> None:
        # The variables are taken away so that git and its helpers cannot speak for the service.
        address = environ.pop("NOTIFY_SOCKET", "")
        timeout = environ.pop("WATCHDOG_USEC", "")
        watched = environ.pop("WATCHDOG_PID", str(os.getpid()))
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._next_ping = float("-inf")
        self.interval: float | None = None
        """Seconds between pings, or None when nothing watches this process."""
        if address and watched == str(os.getpid()) and timeout.isdecimal() and float(timeout) > 0:
            self.interval = float(timeout) / 1e6 / _PINGS_PER_TIMEOUT

    def ready(self) -> None:
        self._send(b"READY=1")

    def alive(self) -> None:
        """Call it whenever the loop advances; it pings at most once per `interval`."""
        if self.interval is not None and (now := time.monotonic()) >= self._next_ping:
            self._next_ping = now + self.interval
            self._send(b"WATCHDOG=1")

    def stopping(self) -> None:
        self._send(b"STOPPING=1")

    def _send(self, message: bytes) -> None:
        if sys.platform != "win32" and self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.setblocking(False)
                channel.sendto(message, os.fsencode(self._address))


class OutOfTime(BaseException):
    """Ends a cycle that still waits when the daemon must stop. No cycle catches it as a failure."""


def on_stop_signals(stop: Callable[[], None]) -> None:
    """Calls `stop` in a thread of its own, perhaps more than once.

    A handler is not enough: it runs only in the main thread, which sleeps on if another thread gets the
    signal, or if the signal comes just before it starts to wait.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)

    def wait() -> None:
        while reader.recv(1):
            stop()

    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        # Under nohup, a hang-up is meant to be ignored.
        if number and not (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):
            signal.signal(number, lambda *_: writer.send(b"\0"))  # asyncio may take the wake-up over
    threading.Thread(target=wait, daemon=True).start()


class Control(Reporter):
    def __init__(self, notifier: Notifier) -> None:
        self.notifier = notifier
        self.hints: queue.SimpleQueue[Hint] = queue.SimpleQueue()
        self.stopping = False
        self._deadline = math.inf
        self._next_progress = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._meanwhile: Callable[[], None] | None = None

    def must_give_way(self) -> bool:
        """Whether another process is waiting to run the loop."""
        return False

    def stop(self) -> None:
        if not self.stopping:
            self.stopping = True
            self.allow_one_short_step()
        self.hints.put(Hint.WAKE)

    def allow_one_short_step(self) -> None:
        self._deadline = time.monotonic() + _SECONDS_TO_FINISH

    def collect(self, seconds: float) -> set[Hint]:
        """Waits up to `seconds` for a hint, and returns all that have come."""
        self.alive()
        self._next_progress = time.monotonic() + seconds + _SECONDS_BEFORE_PROGRESS
        try:
            hints = {self.hints.get(timeout=max(0, min(seconds, self.notifier.interval or seconds)))}
        except queue.Empty:
            return set()
        return hints | self.arrived()

    def arrived(self) -> set[Hint]:
        return {self.hints.get() for _ in range(self.hints.qsize())}

    @contextlib.contextmanager
    def while_waiting(self, meanwhile: Callable[[], None]) -> Iterator[None]:
        """Calls `meanwhile` at least once a second that the block waits for the remote or for a lock."""
        self._meanwhile = meanwhile
        try:
            yield
        finally:
            self._meanwhile = None

    def alive(self) -> None:
        self.notifier.alive()

    def waiting(self) -> None:
        self.alive()
        if time.monotonic() > self._deadline or self.must_give_way():
            raise OutOfTime
        if self._meanwhile:
            self._meanwhile()

    def progress(self, text: str) -> None:
        if text and time.monotonic() > self._next_progress:
            self._next_progress = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
            log.info("%s", text)

    def transferring(self, text: str, seconds: float) -> None:
        if seconds >= _SECONDS_OF_A_LONG_TRANSFER:
            self.progress(text)
