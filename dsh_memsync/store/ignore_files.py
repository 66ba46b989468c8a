"""Reads the ignore files, and tells a rule that a person took out from one that an accident took.

Each cycle records their patterns beside the configuration, where an old copy of the folder does not reach.
A file has *lapsed* if it was emptied, went back or was lost since. Its recorded patterns then still count.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dsh_memsync.config.remembered import git_dir_of, key_of
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.records import Record

GITIGNORE = ".gitignore"
GIT_EXCLUDE = ".git/info/exclude"
"""Its name, wherever the git directory is."""

OUR_LINES_BEGIN = "# dsh-memsync keeps the lines from here"
OUR_LINES_END = "# to here"
OUR_LINES = re.compile(rf"{OUR_LINES_BEGIN}\r?\n.*?{OUR_LINES_END}\r?\n", re.DOTALL)
"""In the files of `.git/info/`. The other lines there are the person's."""
_WINDOWS_SEPARATOR = re.compile(r"(?<!\\)\\(?=[\w.]|$)")
_LINE_END_READ_AS_UTF16 = re.compile("[\u0a00-\u0aff]")


@dataclass(frozen=True)
class Rules:
    """One version of an ignore file."""

    patterns: tuple[str, ...] = ()
    mtime_ns: int | None = None
    """None if there is no file."""
    is_blank: bool = False
    problem: str | None = None
    """Why its patterns are unknown."""


@dataclass(frozen=True)
class _Known:
    patterns: tuple[str, ...]
    since_ns: int = 0
    """A version that is dated earlier is an old one."""
    is_doubted: bool = False
    """Whatever the next cycle finds in its place is nobody's choice."""
    is_lost: bool = False
    """The file is gone, and nobody chose that."""


@dataclass(frozen=True)
class _Record:
    files: Mapping[str, _Known] = field(default_factory=dict)
    witness_ns: int | None = None
    """The date of a file that only set-up writes. It shows a copy that kept no dates."""


def _read_record(files: dict[str, list[Any]], witness_ns: int | None) -> _Record:
    known = {name: _Known(*fields) for name, fields in files.items()}
    return _Record({name: replace(k, patterns=tuple(k.patterns)) for name, k in known.items()}, witness_ns)


def is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2].lower() == GITIGNORE


def rules_in(data: bytes) -> Rules:
    """The person's lines. PowerShell's `>` writes UTF-16, and a path may be typed with backslashes."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding, "surrogateescape")
        # What `>>` leaves when the shell's encoding is not the file's.
        if "\0" in text or ("16" in encoding and _LINE_END_READ_AS_UTF16.search(text)):
            return Rules(problem="mixes UTF-16 with another encoding, or is damaged. Type it again as UTF-8")
        lines = (line.lstrip("\ufeff") for line in OUR_LINES.sub("", text).splitlines())
        readings = [one for line in lines if line.strip() and line[0] != "#" for one in _readings(line)]
    except UnicodeError:
        return Rules(problem="is not UTF-8. Save it as UTF-8")
    return Rules(tuple(_WINDOWS_SEPARATOR.sub("/", line) for line in readings), is_blank=not text.strip())


def _readings(line: str) -> list[str]:
    """Some GBK is valid UTF-8 too. Both readings count, since the wrong one names no real file."""
    data = line.encode()
    with contextlib.suppress(UnicodeDecodeError):
        return list(dict.fromkeys((line, data.decode("gbk"))))
    return [line]


def _has_lapsed(known: _Known, found: Rules, *, was_copied_over: bool, now_ns: int) -> bool:
    if found.patterns == known.patterns:
        return False
    if known.is_doubted or was_copied_over or found.is_blank or found.problem:
        return True
    return known.is_lost if found.mtime_ns is None else found.mtime_ns < known.since_ns <= now_ns


class IgnoreFiles:
    """Reads each file once, the topmost and the recorded ones at once. Only `save` and `settle` write."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._git_dir = git_dir_of(folder.root) or folder.root / ".git"
        self._file = Record.IGNORE_FILES.at(folder.config.source.records, key_of(folder.root))
        self._saved = _Record()
        self._witness_ns = None
        if folder.config.uses_git:
            with contextlib.suppress(OSError):
                self._saved = self._file.read(_read_record) or _Record()
            with contextlib.suppress(OSError):
                self._witness_ns = os.stat(self._git_dir / "info" / "attributes").st_mtime_ns
        self._known = dict(self._saved.files)
        self._found = {name: self._read(name) for name in {GIT_EXCLUDE, GITIGNORE, *self._known}}

    def rules(self, name: str) -> Rules:
        if name not in self._found:
            self._found[name] = self._read(name)
        return self._found[name]

    def _read(self, name: str) -> Rules:
        file = self._git_dir / "info" / "exclude" if name == GIT_EXCLUDE else self._folder.root / name
        if not os.path.isfile(file):
            return Rules()
        try:
            return replace(rules_in(file.read_bytes()), mtime_ns=file.stat().st_mtime_ns)
        except OSError as error:
            return Rules(problem=f"cannot be read: {error.strerror}. Let this user read it")

    def lapsed(self) -> dict[str, Rules]:
        """The files that have lapsed, each with the rules that it had."""
        is_copy, now = self._witness_ns != self._saved.witness_ns, time.time_ns()
        return {
            name: Rules(known.patterns)
            for name, known in self._known.items()
            if _has_lapsed(known, self.rules(name), was_copied_over=is_copy, now_ns=now)
        }

    @property
    def recorded(self) -> dict[str, Rules]:
        """The rules that each file had when a cycle last saw it."""
        return {name: Rules(known.patterns) for name, known in self._known.items()}

    def doubt(self, name: str, earlier: Rules | None = None) -> None:
        """The file's change is no person's choice. `earlier` stands in if the record lacks the file."""
        known = self._known.get(name) or _Known((earlier or self.rules(name)).patterns)
        if known.patterns:
            self._known[name] = replace(known, is_doubted=True)

    def trust(self, name: str) -> None:
        """A person has confirmed the file as it is."""
        self._known.pop(name, None)

    def save(self) -> None:
        self._write(_Record(self._known, self._saved.witness_ns if self._saved.files else self._witness_ns))

    def settle(self, holding: Iterable[str]) -> None:
        """Records the files as they were read, but for the lapsed ones that are `holding` a file back."""
        files = {
            name: _Known(found.patterns, found.mtime_ns or 0)
            for name, found in self._found.items()
            if found.patterns
        }
        files |= {name: known for name, known in self._known.items() if self.rules(name).problem}
        for name in holding:
            date = self.rules(name).mtime_ns
            since = self._known[name].since_ns if date is None else date + 1
            files[name] = _Known(self._known[name].patterns, since, is_lost=date is None)
        self._write(_Record(files, self._witness_ns))

    def _write(self, record: _Record) -> None:
        if record != self._saved and (record.files or self._saved.files):
            files = {name: list(vars(known).values()) for name, known in record.files.items()}
            with contextlib.suppress(OSError):  # a read-only home still syncs
                self._file.path.parent.mkdir(parents=True, exist_ok=True)
                self._file.write({"files": files, "witness_ns": record.witness_ns}, mode=0o600)
