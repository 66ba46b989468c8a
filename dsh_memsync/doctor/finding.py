"""What a check found."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

from dsh_memsync.errors import DecisionError, explain


class Level(enum.StrEnum):
    OK = "ok"
    NOTE = "note"
    FIXED = "fixed"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    mend: Callable[[], str] | None = None
    """What `--fix` does about it. It returns what it did, and never makes a person's decision."""
    needs_a_person: bool = False


def failed(error: Exception, mend: Callable[[], str] | None = None) -> Finding:
    return Finding(Level.PROBLEM, str(explain(error)), mend, isinstance(error, DecisionError))
