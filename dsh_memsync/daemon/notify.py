"""Tells systemd that the daemon is up and still advancing: the datagrams of sd_notify(3)."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import MutableMapping

# systemd suggests two pings per timeout. Four leave room for one that is late or dropped.
_PINGS_PER_TIMEOUT = 4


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
