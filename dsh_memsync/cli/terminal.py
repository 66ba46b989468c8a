"""Text on its way to and from the person."""

import io
import json
import logging
import os
import sys
import time
from typing import Self

import click

from dsh_memsync.store.names import printable
from dsh_memsync.sync.pulse import Pulse


def prepare_terminal() -> None:
    if sys.platform != "win32" and sys.getfilesystemencoding() != "utf-8":
        _restart_in_utf8()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_utf8 = sys.platform == "win32" or stream.encoding == "ascii"
            stream.reconfigure(encoding="utf-8" if is_utf8 else None, errors="backslashreplace")
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("warning: %(message)s"))
    logger = logging.getLogger("dsh_memsync")
    logger.handlers, logger.propagate = [warnings], False


def _restart_in_utf8() -> None:
    """File names are UTF-8 on every device, whatever the locale. The terminal keeps its own encoding."""
    words = [
        os.fsencode(word) if os.path.exists(word) else word.encode(errors="surrogateescape")
        for word in sys.orig_argv[1:]
    ]
    os.environ.setdefault("PYTHONIOENCODING", sys.getfilesystemencoding())
    os.execv(sys.executable, [os.fsencode(sys.executable), b"-X", b"utf8", *words])


def say(text: str) -> None:
    click.echo(printable(text))


def say_json(value: object) -> None:
    click.echo(printable(json.dumps(value, ensure_ascii=False, indent=2)))


class Progress(Pulse):
    """On a terminal it rewrites one line. In a pipe or a log it prints a line a second at most."""

    def __init__(self, quiet_seconds: float = 1) -> None:
        self._width = 0
        self._start = self._next_line = time.monotonic() + quiet_seconds

    def progress(self, text: str) -> None:
        if not text or time.monotonic() < self._start:
            return
        if sys.stderr.isatty():
            click.echo(f"\r{text:{self._width}}", nl=False, err=True)
            self._width = len(text)
        elif time.monotonic() >= self._next_line:
            click.echo(text, err=True)
            self._next_line = time.monotonic() + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            click.echo(f"\r{'':{self._width}}\r", nl=False, err=True)
