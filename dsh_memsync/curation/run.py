"""One run of a job: its model, its report, and its changes, which are written as one commit."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from dsh_memsync.curation.model import Model, ModelError
from dsh_memsync.errors import MemsyncError
from dsh_memsync.formats.encoding import decode
from dsh_memsync.formats.lines import split_lines
from dsh_memsync.merge.align import unified_diff
from dsh_memsync.progress import Reporter
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.ledger import Job, Ledger, Report
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.sync.editing import editing

ON_REQUEST = "request"


@dataclass
class Run:
    folder: Folder
    ledger: Ledger
    report: Report
    reporter: Reporter
    model: Model | str
    """Or why there is none."""
    is_dry: bool
    failure: ModelError | None = None

    @property
    def is_automatic(self) -> bool:
        return self.report.reason != ON_REQUEST


@dataclass(frozen=True)
class Change:
    old: str | None
    new: str | None
    """None moves the file to the trash."""


def text_at(folder: Folder, path: str) -> str | None:
    """The file's text. Empty if it is missing, and None if it cannot be read as text."""
    try:
        return decode(folder.read_bytes(path) or b"")
    except OSError:
        return None


def diff_of(changes: Mapping[str, Change]) -> str:
    lines: list[str] = []
    for path, change in sorted(changes.items()):
        old, new = ([x.rstrip("\r\n") for x in split_lines(text or "")] for text in (change.old, change.new))
        names = (f"a/{path}" if change.old else "/dev/null", f"b/{path}" if change.new else "/dev/null")
        lines += unified_diff(old, new, *names)
    return "\n".join(lines)


def apply(lock: WriteLocked, run: Run, job: Job, changes: Mapping[str, Change], now: datetime) -> None:
    """Writes `changes` and reports them. `lock` is the one that each `old` was read under."""
    report = run.report
    report.changed += sorted(path for path, change in changes.items() if change.new is not None)
    report.trashed += sorted(path for path, change in changes.items() if change.new is None)
    if run.is_dry:
        report.diff = diff_of(changes)
        return
    # A child is given only local files to change.
    with editing(lock.folder, job, is_new_text=False, any_role=True) as edit:
        for path, change in changes.items():
            if (edit.read_if_text(path) or "") != (change.old or ""):
                raise MemsyncError(f"{path} was saved just as it was to be changed. Run `dsh-memsync {job}`.")
            if change.new is None:
                edit.trash(path, now)
            else:
                edit.write(path, change.new)
    report.remarks += [
        f"The earlier text of {path} is in {copy}." for path, copy in sorted(edit.copies.items())
    ]
