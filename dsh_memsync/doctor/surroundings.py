"""The checks of the service, DSH's patch file, and the system's file events."""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError

from dsh_memsync.agent.dsh import connect
from dsh_memsync.agent.dsh.plugins import find_plugins
from dsh_memsync.config import Config
from dsh_memsync.daemon.services.install import MANAGERS, install, native_kind
from dsh_memsync.daemon.services.model import Manager, service_at, service_for
from dsh_memsync.daemon.watcher import RAISE_LIMITS, Watcher
from dsh_memsync.doctor.finding import Finding, Level
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import daemon_pid, run_pid
from dsh_memsync.sync.pulse import Pulse


def _why_it_cannot_start(command: Sequence[str]) -> str | None:
    """Of a command that starts with a Python. An upgrade of Python or a moved venv breaks that."""
    if not command:
        return "it names no program"
    if not os.path.exists(command[0]):
        return f"its Python, {command[0]}, has moved"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        words = [command[0], "-P", "-c", "import dsh_memsync.cli.connect"]
        subprocess.run(
            words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return f"its Python, {command[0]}, no longer has dsh-memsync"
    git = command[command.index("--git") + 1] if "--git" in command[:-1] else None
    return f"its git, {git}, has moved" if git and not os.path.exists(git) else None


def _command_in(file: Path, manager: Manager) -> list[str]:
    with contextlib.suppress(ValueError, SyntaxError, ExpatError):  # an edit by hand has broken it
        return manager.command(file.read_text(encoding=manager.encoding))
    return []


def check_service(config: Config, pulse: Pulse) -> Iterator[Finding]:
    manager, state = MANAGERS[native_kind()], Folder(config).state
    file, again = manager.file(service_at(config.source)), "Run `dsh-memsync service install`."

    def reinstall() -> str:
        return (
            f"Installed {file} again. It runs as pid {install(manager, service_for(config), config, pulse)}."
        )

    if not file.exists():
        pid = daemon_pid(state)
        now = f"A daemon runs as pid {pid} for now." if pid else "Nothing syncs by itself."
        yield Finding(Level.NOTE, f"It is not installed. {now} {again}")
    elif why := _why_it_cannot_start(_command_in(file, manager)):
        yield Finding(Level.PROBLEM, f"{file} cannot start: {why}. {again}", reinstall)
    elif pid := run_pid(state):
        yield Finding(Level.OK, f"It is installed, and runs as pid {pid}.")
    elif state.is_dir():
        logs = "`dsh-memsync service logs` may say why."
        yield Finding(Level.PROBLEM, f"It is installed, and does not run. {logs} {again}", reinstall)
    else:
        yield Finding(Level.NOTE, "It is installed. Whether it runs shows only in the folder.")


def check_dsh(config: Config, _: Pulse) -> Iterator[Finding]:
    home, again = config.source.home, "Run `dsh-memsync connect dsh`."

    def reconnect() -> str:
        return f"Wrote the row in {connect.connect(config.source, [])} again. Restart DSH."

    command = connect.bridge_command(home)
    if command is None:
        yield Finding(Level.NOTE, f"DSH is not connected. If you use it: {again}")
    elif why := _why_it_cannot_start(command) if connect.has_shim(home) else "its shim is missing":
        yield Finding(Level.PROBLEM, f"DSH's memsync row cannot start: {why}. {again}", reconnect)
    else:
        yield Finding(Level.OK, "DSH is connected.")
    take_over = "Run `dsh-memsync connect dsh --take-over`."
    for package in dict.fromkeys(plugin.package for plugin in find_plugins(home) if plugin.is_loaded):
        if package == "dsh-mm":
            yield Finding(Level.PROBLEM, f"dsh-mm is on, and would distil drops as transcripts. {take_over}")
        else:
            yield Finding(Level.NOTE, f"{package} is on, and keeps its tools' names. {take_over}")


def check_watching(config: Config, _: Pulse) -> Iterator[Finding]:
    folder, watcher = Folder(config), Watcher(lambda _: None)
    if not folder.state.is_dir():
        yield Finding(Level.NOTE, "Not checked until the folder is there.")
        return
    watcher.watch(folder, None)
    watcher.stop()
    if watcher.problem:
        yield Finding(Level.PROBLEM, f"File events are not available ({watcher.problem}). {RAISE_LIMITS}")
    else:
        yield Finding(Level.OK, "File events are available.")
