"""The texts that editors started from, so that a late save can be merged.

A revision is the text's id in git, so one that has been committed is found after a restart too.
"""

import re
import threading
from collections.abc import Callable

from dsh_memsync.store import notes
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.objects import oid_of

MISSING = ""
"""The revision of a file that does not exist."""

_MOST_CHARACTERS = 8_000_000
_SHA1 = re.compile("[0-9a-f]{40}")


def revision_of(text: str | None) -> str:
    return MISSING if text is None else oid_of(text.encode(), like="0" * 40)


class Revisions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._texts: dict[str, str] = {}
        self._size = 0

    def remember(self, text: str | None) -> str:
        revision = revision_of(text)
        with self._lock:
            if text is not None:
                self._size += len(text) - len(self._texts.pop(revision, ""))
                self._texts[revision] = text
            while self._size > _MOST_CHARACTERS:
                self._size -= len(self._texts.pop(next(iter(self._texts))))
        return revision

    def recall(self, revision: str, open_clone: Callable[[], Clone | None]) -> str | None:
        if (text := self._texts.get(revision)) is not None:
            return text
        clone = open_clone() if _SHA1.fullmatch(revision) else None
        if clone and clone.history.sizes([revision]):
            return notes.decode(clone.history.read([revision])[revision])
        return None
