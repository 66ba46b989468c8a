"""A termux-services (runit) script, for Android."""

import os
import shlex
from pathlib import Path

from dsh_memsync.daemon.services.model import Command, Manager, Service


def _prefix() -> Path:
    return Path(os.environ.get("PREFIX") or "/data/data/com.termux/files/usr")


def _file(service: Service) -> Path:
    return _prefix() / "var" / "service" / service.name / "run"


def _render(service: Service) -> str:
    return f"""\
#!{_prefix()}/bin/sh
export DSH_HOME={shlex.quote(str(service.home))}
exec {shlex.join([service.python, *service.arguments])} 2>&1
"""


def _command(script: str) -> list[str]:
    return next((shlex.split(line)[1:-1] for line in script.splitlines() if line.startswith("exec ")), [])


MANAGER = Manager(
    file=_file,
    render=_render,
    command=_command,
    # runsvdir looks for new services every five seconds, and until then sv fails.
    start=lambda service: [Command(("sv", "-w", "30", "restart", str(_file(service).parent)), attempts=10)],
    stop=lambda service: [Command(("sv", "-w", "30", "down", str(_file(service).parent)), may_fail=True)],
    advice="Android stops background programs: run `termux-wake-lock`, and turn off battery optimisation.",
    mode=0o755,
    owns_folder=True,
)
