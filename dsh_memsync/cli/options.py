"""Options that every command takes, before or after its name."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dsh_memsync.source import Source

if TYPE_CHECKING:
    from dsh_memsync.config import Config

F = TypeVar("F", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _remember(context: click.Context, option: click.Parameter, value: Path | None) -> None:
    if value is not None:
        context.meta[f"dsh_memsync.{option.name}"] = value


def location_options(command: F) -> F:
    option = functools.partial(
        click.option, type=click.Path(path_type=Path), callback=_remember, expose_value=False
    )
    # A Windows task cannot set DSH_HOME, so services pass it as --home.
    command = option("--home", hidden=True)(command)
    command = option("--dir", metavar="DIR", help="The memory folder to use.")(command)
    return option("--config", metavar="FILE", help="The configuration file to use.")(command)


def current_source() -> Source:
    meta = click.get_current_context().meta
    return Source.locate(*(meta.get(f"dsh_memsync.{name}") for name in ("home", "config", "dir")))


def current_config() -> "Config":
    """The configuration, with its warnings shown."""
    from dsh_memsync.config import load

    config = load(current_source())
    for warning in config.warnings:
        click.echo(f"warning: {warning}", err=True)
    return config
