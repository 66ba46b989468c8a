"""A systemd user unit."""

import os
import shlex
from pathlib import Path

from dsh_memsync.daemon.services.model import DESCRIPTION, Command, Manager, Service


def _file(service: Service) -> Path:
    base = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return base / "systemd" / "user" / f"{service.name}.service"


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _render(service: Service) -> str:
    program, *arguments = (service.python, *service.arguments)
    if set(program) & set("\"'\\$"):  # systemd refuses some of these in a program's path
        program, arguments = "/usr/bin/env", [program, *arguments]
    command = " ".join([_quoted(program), *(_quoted(word).replace("$", "$$") for word in arguments)])
    return f"""\
[Unit]
Description={DESCRIPTION}
StartLimitIntervalSec=0

[Service]
Type=notify
Environment={_quoted(f"DSH_HOME={service.home}")}
ExecStart={command}
Restart=on-failure
RestartSec=10
WatchdogSec=300
KillMode=mixed
TimeoutStopSec=30

[Install]
WantedBy=default.target
"""


def _command(unit: str) -> list[str]:
    lines = (line.removeprefix("ExecStart=") for line in unit.splitlines() if line.startswith("ExecStart="))
    words = shlex.split(next(lines, "").replace("%%", "%").replace("$$", "$"))
    return words[1:] if words[:1] == ["/usr/bin/env"] else words


def _systemctl(*words: str, may_fail: bool = False) -> Command:
    return Command(("systemctl", "--user", *words), may_fail)


MANAGER = Manager(
    file=_file,
    render=_render,
    command=_command,
    start=lambda service: [
        # The manager does not see an XDG_CONFIG_HOME that a shell sets. Where it looks, this does nothing.
        _systemctl("link", str(_file(service)), may_fail=True),
        _systemctl("daemon-reload"),
        _systemctl("enable", _file(service).name),
        _systemctl("restart", _file(service).name),
    ],
    stop=lambda service: [_systemctl("disable", "--now", _file(service).name)],
    advice="To keep it running while you are logged out, run `loginctl enable-linger`.",
)
