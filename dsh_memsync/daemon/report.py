"""What a daemon tells whoever started it: where its log is, and how its first cycle went."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from dsh_memsync.config import Config
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import run_pid
from dsh_memsync.store.state import read_record, write_record


@dataclass(frozen=True)
class FirstCycle:
    pid: int
    error: str | None
    """None when the remote was reached from inside the daemon, or there is no remote."""


def log_path(config: Config) -> Path:
    return Folder(config).state / "daemon.log"


def report_first_cycle(config: Config, error: str | None) -> None:
    write_record(Folder(config).state / "first-cycle.json", asdict(FirstCycle(os.getpid(), error)))


def first_cycle(config: Config) -> FirstCycle | None:
    """None until the daemon that runs now has ended its first cycle."""
    state = Folder(config).state
    report = read_record(state / "first-cycle.json", FirstCycle)
    return report if report and report.pid == run_pid(state) else None
