"""The configuration file: its keys, reading it, and editing it."""

from dsh_memsync.config.load import load
from dsh_memsync.config.model import Config, Role
from dsh_memsync.source import Source

__all__ = ["Config", "Role", "Source", "load"]
