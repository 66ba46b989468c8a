"""A run's report in a few lines."""

from dsh_memsync.errors import name_some
from dsh_memsync.spelling import count
from dsh_memsync.store.ledger import Job, Report


def summary(job: Job, report: Report, *, is_dry: bool = False) -> str:
    """Counts and file names only, so that a log holds no conversation."""
    write, trash = ("Would write", "Would trash") if is_dry else ("Wrote", "Moved to the trash")
    parts = [
        report.calls and f"{count(report.calls, 'model call')}, {count(report.tokens, 'token')}.",
        report.calls and job is Job.DISTILL and f"{count(report.facts, 'new fact')}.",
        report.backup and f"Made backup {report.backup}.",
        report.changed and f"{write} {name_some(report.changed)}.",
        report.trashed and f"{trash}: {name_some(report.trashed)}.",
        report.archived and f"Archived as {name_some(report.archived)}.",
        report.pending and not is_dry and f"{count(report.pending, 'byte')} of transcript still waiting.",
    ]
    nothing = "Nothing was changed." if report.error or report.remarks else f"There is nothing to {job}."
    return " ".join(str(part) for part in parts if part) or nothing
