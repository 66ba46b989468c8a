"""The commands that add our MCP server to another agent, and remove it."""

import shlex
import subprocess
import sys

from dsh_memsync.config import Source

_NAME = "memsync"
_PROGRAMS = {"claude-code": ("claude", "--scope", "user"), "codex": ("codex",)}


def _line(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def add_command(agent: str, source: Source) -> str:
    program, *scope = _PROGRAMS[agent]
    # -P: the agent starts us in the person's project, whose modules must not be imported.
    server = [sys.executable, "-P", "-m", "dsh_memsync", "mcp", *source.options]
    return _line([program, "mcp", "add", _NAME, *scope, "--env", f"DSH_HOME={source.home}", "--", *server])


def remove_command(agent: str) -> str:
    program, *scope = _PROGRAMS[agent]
    return _line([program, "mcp", "remove", _NAME, *scope])
