"""The command line. Commands import what they need when they run, so that each starts quickly."""

import itertools
import sys

import click

from dsh_memsync import __version__
from dsh_memsync.cli import (
    agent,
    config,
    connect,
    curation,
    keeping,
    memory,
    notes,
    recover,
    service,
    setup,
    sync,
    ui,
)
from dsh_memsync.cli.options import location_options
from dsh_memsync.cli.terminal import prepare_terminal
from dsh_memsync.errors import explain


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dsh-memsync")
def commands() -> None:
    """One memory for your AI agents on all your devices, synced through any git remote.

    Start with `dsh-memsync init REMOTE`. DSH_HOME (default ~/.dsh) moves the configuration and the folder.

    Exit codes: 0 done, 1 failed, 2 wrong usage or configuration, 3 needs your decision.
    """


def _add_location_options(command: click.Command) -> None:
    location_options(command)
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        _add_location_options(inner)


_GROUPS = (
    setup.COMMANDS,
    sync.COMMANDS,
    recover.COMMANDS,
    memory.COMMANDS,
    notes.COMMANDS,
    agent.COMMANDS,
    connect.COMMANDS,
    curation.COMMANDS,
    keeping.COMMANDS,
)
for _command in itertools.chain(*_GROUPS, (config.config, service.service, ui.ui)):
    commands.add_command(_command)
_add_location_options(commands)


def main() -> None:
    prepare_terminal()
    try:
        # On Windows click would expand * and ~ in every argument, a drop's text included.
        commands(prog_name="dsh-memsync", windows_expand_args=False)
    except Exception as error:
        explained = explain(error)
        click.echo(f"error: {explained}", err=True)
        sys.exit(explained.exit_code)
