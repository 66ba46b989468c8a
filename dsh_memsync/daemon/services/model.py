"""What a service runs, and what each service manager must say about it."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.config import Config, Source
from dsh_memsync.errors import ServiceError
from dsh_memsync.source import absolute

DESCRIPTION = "dsh-memsync: keeps your AI agents' memory in sync"


@dataclass(frozen=True)
class Service:
    """It holds paths and nothing else: the remote and its token stay in the configuration."""

    name: str
    python: str
    arguments: tuple[str, ...]
    home: Path


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    may_fail: bool = False
    attempts: int = 1


@dataclass(frozen=True)
class Manager:
    file: Callable[[Service], Path]
    render: Callable[[Service], str]
    command: Callable[[str], list[str]]
    """Reads the program and its arguments back from the file's text."""
    start: Callable[[Service], Sequence[Command]]
    """Run once the file is written. It also restarts a service that runs."""
    stop: Callable[[Service], Sequence[Command]]
    """Run before the file is removed."""
    advice: str
    encoding: str = "utf-8"
    mode: int = 0o644
    owns_folder: bool = False


def service_for(config: Config) -> Service:
    git = shutil.which(os.path.expanduser(config.git_bin))
    if git is None:
        raise ServiceError(
            f"`{config.git_bin}` was not found. Install git, or set gitBin, then run this again."
        )
    service = service_at(config.source, "--git", os.path.abspath(git))
    if any(char < " " for word in (service.python, str(service.home), *service.arguments) for char in word):
        raise ServiceError(
            "A service cannot use a path with a line break or a tab in it. Rename that folder."
        )
    return service


def service_at(source: Source, *options: str) -> Service:
    """Needs neither git nor a valid configuration, so that a service can always be removed."""
    # -P: a folder named dsh_memsync in the service's working directory must not be imported.
    arguments = ("-P", "-X", "utf8", "-m", "dsh_memsync", "run", *options, *source.options)
    return Service(_name(source), sys.executable, arguments, source.home)


def _name(source: Source) -> str:
    """Each `DSH_HOME` has its own service, so that trying a second device does not replace the first."""
    if source == Source.locate(absolute("~/.dsh")):
        return "dsh-memsync"
    return f"dsh-memsync-{hashlib.sha256(os.fsencode(f'{source.file} {source.dir}')).hexdigest()[:8]}"
