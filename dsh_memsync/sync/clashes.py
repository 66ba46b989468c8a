"""Names that two files cannot both have on Windows, macOS or FAT, or that this system cannot hold."""

import sys
import unicodedata
from collections.abc import Collection, Iterable

from dsh_memsync.store.names import is_plain_on_windows


def name_key(path: str) -> str:
    """The same for names that differ only in letter case or Unicode form."""
    return unicodedata.normalize("NFC", path).casefold()


def crowded_out(arriving: Collection[str], present: Iterable[str]) -> dict[str, str]:
    """For a disk that ignores case: each arriving file whose name is taken, and why it cannot be written."""
    owners = {name_key(path): path for path in present}
    return {
        path: f"this disk takes it for the same name as {owner}. Rename one of them on another device."
        for path in sorted(arriving)
        if (owner := owners.setdefault(name_key(path), path)) != path
    }


def illegal_here(paths: Iterable[str]) -> dict[str, str]:
    """Other systems refuse a name that they cannot hold. Windows would write somewhere else instead."""
    illegal = (path for path in paths if not is_plain_on_windows(path)) if sys.platform == "win32" else ()
    return dict.fromkeys(illegal, "Windows cannot hold that name. Rename it on another device.")
