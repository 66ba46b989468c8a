"""Runs a job in this process, and records how it went."""

import time
from collections.abc import Callable
from dataclasses import replace

from dsh_memsync.config import Config
from dsh_memsync.curation.choice import HostModel, choose_model, why_no_model
from dsh_memsync.curation.model import (
    OverloadedError,
    PostponedError,
    StoppingError,
    UnreachableError,
)
from dsh_memsync.curation.run import ON_REQUEST, Run
from dsh_memsync.curation.triggers import pause_after
from dsh_memsync.errors import MemsyncError, RoleError, explain
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.ledger import Job, Report, Runs, read_ledger, write_ledger
from dsh_memsync.store.locks import job_lock
from dsh_memsync.store.masking import masked
from dsh_memsync.store.names import printable
from dsh_memsync.sync.adoption import adopt
from dsh_memsync.sync.editing import why_not_writable
from dsh_memsync.sync.pulse import Pulse

_MOST_REMARKS = 50


def require_role(config: Config, job: Job) -> None:
    if config.read_only:
        raise RoleError(why_not_writable(config))
    if job is Job.COMPACT and not config.writes_everything:
        raise RoleError(
            "Only a primary compacts, and this device is a child. Run `dsh-memsync compact` there."
        )


def _work_of(job: Job) -> Callable[[Run], None]:
    """Imported late, so that a daemon that never runs a job stays small."""
    from dsh_memsync.curation.compact import compact
    from dsh_memsync.curation.distill import distill

    return distill if job is Job.DISTILL else compact


def run_job(
    folder: Folder,
    job: Job,
    pulse: Pulse,
    *,
    host: HostModel | None = None,
    reason: str = ON_REQUEST,
    is_dry: bool = False,
) -> Run:
    """What went wrong is in the report. With no model, it does what needs none."""
    config = folder.config
    require_role(config, job)

    def waiting() -> None:
        pulse.progress("Waiting for another distillation or compaction to end")
        pulse.waiting()

    with job_lock(folder, waiting):
        model = choose_model(config, host) or str(why_no_model(config, host))
        run, start = Run(folder, read_ledger(folder), Report(reason), pulse, model, is_dry), time.time()
        failure: MemsyncError | None
        try:
            if not is_dry:
                adopt(folder)
            _work_of(job)(run)
            failure = run.failure
        except Exception as error:
            failure = explain(error)
        _finish_report(config, run.report, failure)
        if not is_dry:
            run.ledger.runs[job] = _after(run.ledger.runs[job], run.report, failure, start)
            write_ledger(folder, run.ledger)
    return run


def _finish_report(config: Config, report: Report, failure: MemsyncError | None) -> None:
    report.error = printable(masked(config, str(failure))) if failure else None
    remarks = list(dict.fromkeys(report.remarks))
    more = len(remarks) - _MOST_REMARKS
    report.remarks = remarks[:_MOST_REMARKS] + ([f"There are {more} more remarks."] if more > 0 else [])


def _after(runs: Runs, report: Report, failure: MemsyncError | None, start: float) -> Runs:
    now = time.time()
    if failure is None:
        return Runs(now, clean_start=start, report=report)
    if isinstance(failure, PostponedError):
        return replace(runs, report=runs.report if isinstance(failure, StoppingError) else report)
    failures = 1 if report.archived else runs.failures + 1
    pause = pause_after(failures, failure.retry_after if isinstance(failure, OverloadedError) else None)
    return Runs(now, runs.clean_start, failures, pause, isinstance(failure, UnreachableError), report)
