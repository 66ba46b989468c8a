"""The daemon's log: a rotating file, and the terminal or the service's journal."""

import contextlib
import logging
import logging.handlers
import sys
from collections.abc import Iterator
from pathlib import Path

from dsh_memsync.redact import redact
from dsh_memsync.store.names import printable

_MOST_BYTES = 1_000_000
_OLDER_FILES = 2


class _Redacted(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(redact(super().format(record)))


@contextlib.contextmanager
def logging_to(file: Path, *, echo: bool) -> Iterator[None]:
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(
            file, maxBytes=_MOST_BYTES, backupCount=_OLDER_FILES, encoding="utf-8"
        )
    ]
    if echo and sys.stderr:  # a Windows task has none
        handlers.append(logging.StreamHandler())
    logger = logging.getLogger("dsh_memsync")
    earlier, logger.handlers = logger.handlers, handlers
    level = logger.level
    logger.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported by the cycle, without a traceback
    for handler in handlers:
        handler.setFormatter(_Redacted("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    try:
        yield
    finally:
        logger.handlers = earlier
        logger.setLevel(level)
        with contextlib.suppress(OSError):
            handlers[0].close()
