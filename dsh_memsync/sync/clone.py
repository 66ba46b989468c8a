"""This device's repository: its branch, its refs and git's index."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dsh_memsync.errors import PausedError
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.git import Git
from dsh_memsync.sync.history import History
from dsh_memsync.sync.objects import Change
from dsh_memsync.sync.pulse import Pulse

_HALF_DONE = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_TRACKING = "refs/remotes/origin/"


class Clone:
    """Read once, at the start of a cycle, and kept current by the methods that move things.

    git's index is only a cache of which files are unchanged: commits are not built from it. It is
    updated before the branch moves, so that after a kill the next scan finds the same work again.
    """

    def __init__(self, folder: Folder, pulse: Pulse) -> None:
        self.folder = folder
        self.config = folder.config
        self.pulse = pulse
        self.git = Git(self.config, pulse)
        self.history = History(self.git, self.config)
        self.git_dir = folder.root / ".git"
        if not self.git_dir.is_dir():
            self.git_dir = Path(os.fsdecode(self.git.run("rev-parse", "--absolute-git-dir").out.strip()))
        listing = self.git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", _TRACKING)
        pairs = (os.fsdecode(line).split(" ", 1) for line in listing.out.splitlines())
        self._refs = {name: oid for oid, name in pairs}
        current = self.git.run("symbolic-ref", "-q", "HEAD", check=False).out
        self.branch = os.fsdecode(current.strip()).removeprefix("refs/heads/")
        settings = self.git.run("config", "--local", "-z", "--list").out.split(b"\0")
        values = {key: value for key, _, value in (os.fsdecode(item).partition("\n") for item in settings)}
        self.origin = values.get("remote.origin.url")
        self.trusts_modes = values.get("core.filemode") != "false"

    @property
    def head(self) -> str | None:
        return self._refs.get(f"refs/heads/{self.branch}")

    @property
    def tracking_ref(self) -> str:
        return _TRACKING + self.branch

    @property
    def fetched(self) -> str | None:
        """The remote's tip when we last spoke to it."""
        return self._refs.get(self.tracking_ref)

    @property
    def has_met_remote(self) -> bool:
        return any(name.startswith(_TRACKING) for name in self._refs)

    def require_at_rest(self) -> None:
        """Pauses while a person or another tool is in the middle of something here."""
        root = self.folder.root
        for marker, operation in _HALF_DONE.items():
            if (self.git_dir / marker).exists():
                raise PausedError(
                    f"A git {operation} is half done in {root}. Finish it, or run `git {operation} --abort` "
                    "there; syncing then goes on."
                )
        if not self.branch:
            raise PausedError(f"No branch is checked out in {root}. Run `git switch -` there.")
        wanted = self.config.branch
        if wanted and wanted != self.branch and self.has_met_remote:
            raise PausedError(
                f"{root} is on branch {self.branch}, and the configuration says {wanted}. Run "
                f"`git switch {wanted}` there, or `dsh-memsync config set branch {self.branch}`."
            )

    def locks_for(self, ref: str) -> list[Path]:
        return [self.git_dir / f"{name}.lock" for name in (ref, "HEAD", "packed-refs")]

    def set_ref(self, ref: str, oid: str | None) -> None:
        """Fails if someone else has moved the ref since we read it."""
        old = self._refs.get(ref)
        if oid == old:
            return
        expected = [old or ""] if ref.startswith("refs/heads/") else []
        change = [ref, oid] if oid else ["-d", ref]
        self.git.run(
            "update-ref", "--no-deref", "-m", "memsync", *change, *expected, locks=self.locks_for(ref)
        )
        self.saw_ref(ref, oid)

    def saw_ref(self, ref: str, oid: str | None) -> None:
        if oid:
            self._refs[ref] = oid
        else:
            self._refs.pop(ref, None)

    def move_branch(self, oid: str | None) -> None:
        self.set_ref(f"refs/heads/{self.branch}", oid)

    def rename_branch(self, name: str) -> None:
        old, new, head = f"refs/heads/{self.branch}", f"refs/heads/{name}", self.head
        if self._refs.get(new, head) != head:
            raise PausedError(
                f"{self.folder.root} should be on branch {name}. Run `git switch {name}` there."
            )
        self.set_ref(new, head)
        self.git.run("symbolic-ref", "HEAD", new, locks=self.locks_for("HEAD"))
        self.branch = name
        self.set_ref(old, None)

    def set_origin(self, url: str) -> None:
        """What we knew of the old remote says nothing about the new one."""
        for ref in [name for name in self._refs if name.startswith(_TRACKING)]:
            self.set_ref(ref, None)
        self.set_setting("remote.origin.fetch", f"+refs/heads/*:{_TRACKING}*")
        self.set_setting("remote.origin.url", url)
        self.origin = url

    def set_setting(self, key: str, value: str) -> None:
        self.git.run("config", "--local", "--replace-all", key, value, locks=[self.git_dir / "config.lock"])

    def index_from_folder(self, paths: Sequence[str]) -> None:
        if paths:
            names = (os.fsencode(path) + b"\0" for path in paths)
            self._update_index(("--add", "--remove", "--replace", "--stdin"), names)

    def index_from_history(self, changes: Sequence[Change]) -> None:
        if changes:
            ordered = sorted(changes, key=lambda change: change.new is not None)
            self._update_index(("--index-info",), map(_index_line, ordered))

    def _update_index(self, options: Sequence[str], lines: Iterable[bytes]) -> None:
        self.git.run("update-index", "-z", *options, stdin=lines, locks=[self.git_dir / "index.lock"])


def _index_line(change: Change) -> bytes:
    entry = change.new or change.old
    assert entry is not None
    return f"{entry.mode if change.new else 0} {entry.oid}\t".encode() + os.fsencode(change.path) + b"\0"
