"""Which paths may leave the device. A transcript is told by its content as well: see `inbox`."""

import enum
import fnmatch
import os
import re

from dsh_memsync.config import Config
from dsh_memsync.config.patterns import matcher
from dsh_memsync.store.folder import STATE_DIR, Folder
from dsh_memsync.store.header import BOM
from dsh_memsync.store.inbox import is_drop_name

INDEX = "index.json"
NOTEBOOK = "notebook.md"
ARCHIVE = "notes/archive/"
DONE = "inbox/done/"
TRASH = ".trash"
BACKUPS = "backups"
DISTILLED = "inbox/archive"

_MEMORY_FOLDERS = ("notes/", "topics/", "skills/", DONE)
PRIVATE_FOLDERS = (BACKUPS, TRASH, "private", STATE_DIR, DISTILLED)
_LITTER = (
    *("*.swp", "*.swo", "*.swx", "*~", ".#*", "[#]*#", "*.tmp-*", ".obsidian"),
    *(".DS_Store", "._*", "Thumbs.db", "desktop.ini"),
)
# Names that lead out of the folder or into a repository; git~1 is `.git` to Windows.
_UNSAFE = ("", ".", "..", ".git", "git~1")
# What Windows or macOS leave out when they look a name up: `.git.` and `.git::$INDEX_ALLOCATION` are `.git`.
_DISGUISE = re.compile(r"(?<![. ])[. ]++(?=/|$)|::\$[^/]*|[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")

# Letter case is ignored throughout, because it is on Windows and macOS: Private/ is private/ there.
_NEVER_NAME = re.compile("|".join(map(fnmatch.translate, (*_LITTER, *_UNSAFE))), re.IGNORECASE)
_NEVER_PLACE = re.compile(
    rf"(?:{'|'.join(map(re.escape, PRIVATE_FOLDERS))})(?:/|$)|inbox/\.processing-", re.IGNORECASE
)
# Most paths are like this, and none of the rules can match one.
_PLAIN_NOTE = re.compile(r"notes/[\w-]+\.md")

NEVER_PATTERNS = (*(f"/{name}" for name in PRIVATE_FOLDERS), "/inbox/.processing-*", *_LITTER)
"""The same rules in .gitignore's language."""


class Scope(enum.Enum):
    MEMORY = enum.auto()
    OTHER = enum.auto()
    """Syncs only if the repository already tracks it."""
    EXCLUDED = enum.auto()
    NEVER = enum.auto()
    INDEX = enum.auto()


def single_files(config: Config) -> tuple[str, str, str]:
    """The soul, core memory and the notebook, each of which is read under one name only."""
    return config.soul_file, config.memory_file, NOTEBOOK


def is_never(path: str) -> bool:
    if _PLAIN_NOTE.fullmatch(path):
        return False
    plain = _DISGUISE.sub("", path.replace("\\", "/"))
    return bool(_NEVER_PLACE.match(plain)) or any(map(_NEVER_NAME.match, plain.split("/")))


def scope_of(path: str, config: Config) -> Scope:
    if path == INDEX:
        return Scope.INDEX
    if is_never(path):
        return Scope.NEVER
    if config.exclude and matcher(config.exclude)(path):
        return Scope.EXCLUDED
    if (
        path.startswith(_MEMORY_FOLDERS)
        or path in (*single_files(config), "soul.md", "MEMORY.md")
        or is_drop_name(path)
        or (config.include and matcher(config.include)(path))
    ):
        return Scope.MEMORY
    return Scope.OTHER


def is_ignored(folder: Folder, path: str) -> bool:
    """By the folder's own top `.gitignore`."""
    rules = os.fsdecode(folder.read_bytes(".gitignore") or b"").removeprefix(BOM)
    return bool(rules) and matcher(tuple(rules.splitlines()))(path)


def is_kept_here(folder: Folder, path: str) -> bool:
    """Whether a rule, ours or the person's, keeps the file from syncing."""
    return scope_of(path, folder.config) not in (Scope.MEMORY, Scope.OTHER) or is_ignored(folder, path)
