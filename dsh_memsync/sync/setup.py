"""Makes the folder a repository that a cycle can work on, and keeps it so."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from dsh_memsync.config import Config
from dsh_memsync.durable import write_file
from dsh_memsync.errors import PausedError
from dsh_memsync.redact import without_credentials
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import TRANSCRIPT_PATTERN
from dsh_memsync.store.scope import INDEX, NEVER_PATTERNS
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.git import Git
from dsh_memsync.sync.pulse import Pulse

_BEGIN = "# dsh-memsync keeps the lines from here"
_END = "# to here"
_OUR_LINES = re.compile(rf"{_BEGIN}\r?\n.*?{_END}\r?\n", re.DOTALL)
# This file outranks every .gitattributes, so git hashes the same bytes that we commit.
_ATTRIBUTES = ("* -text -filter -ident -working-tree-encoding",)


def has_repository(folder: Folder) -> bool:
    return folder.exists(".git")


def prepare(folder: Folder, pulse: Pulse) -> Clone:
    """Call it under the sync lock."""
    config = folder.config
    if not has_repository(folder):
        _create(folder, pulse)
    clone = Clone(folder, pulse)
    require_syncable(clone)
    never = (*config.exclude, *NEVER_PATTERNS, TRANSCRIPT_PATTERN, f"/{INDEX}")
    _keep_lines(clone.git_dir / "info" / "exclude", never)
    _keep_lines(clone.git_dir / "info" / "attributes", _ATTRIBUTES)
    url = remote_url(config, clone.origin)
    if url and url != clone.origin:
        if clone.origin and without_credentials(url) == without_credentials(clone.origin):
            clone.set_setting("remote.origin.url", url)
            clone.origin = url
        else:
            clone.set_origin(url)
    if config.branch and config.branch != clone.branch:
        clone.rename_branch(config.branch)
    return clone


def require_syncable(clone: Clone) -> None:
    clone.require_at_rest()
    attributes = clone.folder.root / ".gitattributes"
    if attributes.is_file() and re.search(rb"(?m)^[^#\n]*\sfilter=", attributes.read_bytes()):
        raise PausedError(
            f"{attributes} names a git filter, such as git-crypt or LFS. dsh-memsync commits files as they "
            "are, and would publish what the filter hides. Remove the filter= lines if that is all right."
        )


def remote_url(config: Config, origin: str | None) -> str | None:
    """The configured remote, unless `origin` is the same one with a token that the configuration omits."""
    if not config.remote or (origin and without_credentials(origin) == config.remote):
        return origin
    return config.remote


def own_exclude_patterns(clone: Clone) -> list[str]:
    """What the person has put in `.git/info/exclude`."""
    lines = _OUR_LINES.sub("", _read(clone.git_dir / "info" / "exclude")).splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def init_repository(git: Git, path: Path, branch: str | None, *options: str) -> None:
    """No template, so no hooks of the person's; and formats that every device's git can read."""
    fixed = ("--quiet", "--template=", "--object-format=sha1", f"--initial-branch={branch or 'main'}")
    git.run("init", *fixed, *options, "--", str(path), settings=["init.defaultRefFormat=files"])


def _create(folder: Folder, pulse: Pulse) -> None:
    """Built aside and moved in, so that a kill cannot leave half a repository."""
    fresh = folder.state / "new-repository"
    shutil.rmtree(fresh, ignore_errors=True)
    init_repository(Git(folder.config, pulse), fresh, folder.config.branch)
    os.rename(fresh / ".git", folder.root / ".git")
    fresh.rmdir()
    for name in ("notes", "inbox"):  # for people to save into
        with contextlib.suppress(FileExistsError):
            (folder.root / name).mkdir()


def _read(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.exists() else ""


def _keep_lines(file: Path, lines: tuple[str, ...]) -> None:
    found = _read(file)
    ours = "\n".join((_BEGIN, *lines, _END, ""))
    if ours not in found:
        theirs = _OUR_LINES.sub("", found).rstrip("\n")
        write_file(file, os.fsencode(f"{theirs}\n{ours}" if theirs else ours))
