"""What a cycle is asked to do, and what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dsh_memsync.errors import MemsyncError
from dsh_memsync.sync.commit import Patience
from dsh_memsync.sync.remote import Remote
from dsh_memsync.sync.rewrite import Choice


@dataclass(frozen=True)
class Request:
    pull: bool = True
    """Without it, the remote's commits are fetched only if a push needs them."""
    push: bool = True
    message: str | None = None
    merge: bool = False
    """Merge a conflict even under `onConflict: abort`."""
    on_rewrite: Choice | None = None
    """What to do if the remote's history was rewritten."""
    patience: Patience | None = None
    """Given by the daemon alone."""


@dataclass
class Outcome:
    committed: list[str] = field(default_factory=list)
    pulled: list[str] = field(default_factory=list)
    filed: list[str] = field(default_factory=list)
    pushed: bool = False
    healed_index: bool = False
    reached_remote: bool = False
    has_work_for_remote: bool = False
    waiting: Mapping[str, float] = field(default_factory=dict)
    """Drops that are still being typed, and the seconds until each is due."""
    held: Mapping[str, str] = field(default_factory=dict)
    remote: Remote | None = None
    error: MemsyncError | None = None
    failed_at_remote: bool = False

    @property
    def did_something(self) -> bool:
        return bool(self.committed or self.pulled or self.filed or self.pushed)
