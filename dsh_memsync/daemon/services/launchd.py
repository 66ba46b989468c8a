"""A launchd agent, for macOS."""

import os
import plistlib
from pathlib import Path

from dsh_memsync.daemon.services.model import Command, Manager, Service


def _file(service: Service) -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{service.name}.plist"


def _render(service: Service) -> str:
    agent = {
        "Label": service.name,
        "ProgramArguments": [service.python, *service.arguments],
        "EnvironmentVariables": {"DSH_HOME": str(service.home)},
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 30,
    }
    return plistlib.dumps(agent).decode()


def _command(agent: str) -> list[str]:
    return list(plistlib.loads(agent.encode()).get("ProgramArguments", ()))


def _launchctl(verb: str, service: Service) -> Command:
    return Command(("launchctl", verb, f"gui/{os.getuid()}/{service.name}"), may_fail=True)


def _stop(service: Service) -> list[Command]:
    return [_launchctl("bootout", service)]


def _start(service: Service) -> list[Command]:
    # bootout returns before the old process has gone, and until then bootstrap fails with error 5.
    bootstrap = ("launchctl", "bootstrap", f"gui/{os.getuid()}", str(_file(service)))
    # It fails so too for a label that was once disabled, which launchd remembers when the file has gone.
    return [*_stop(service), _launchctl("enable", service), Command(bootstrap, attempts=15)]


MANAGER = Manager(
    file=_file,
    render=_render,
    command=_command,
    start=_start,
    stop=_stop,
    advice="It starts whenever you log in.",
)
