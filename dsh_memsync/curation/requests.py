"""How a process with no model gets a job done by the one that has a model: through `.memsync/jobs/`."""

import contextlib
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from dsh_memsync.curation.choice import why_no_model
from dsh_memsync.curation.jobs import require_role, run_job
from dsh_memsync.curation.model import PostponedError
from dsh_memsync.durable import write_unflushed
from dsh_memsync.errors import MemsyncError
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.ledger import Job, Report
from dsh_memsync.store.locks import model_pid
from dsh_memsync.store.presence import make_state
from dsh_memsync.store.state import read_record, write_record
from dsh_memsync.store.transcripts import waiting_transcripts
from dsh_memsync.sync.pulse import Pulse

_LOOK_SECONDS = 0.1


def _jobs(folder: Folder) -> Path:
    return folder.state / "jobs"


def _leave(folder: Folder, name: str, fields: dict[str, object]) -> Path:
    make_state(folder)
    _jobs(folder).mkdir(exist_ok=True)
    write_record(_jobs(folder) / name, fields)
    return _jobs(folder) / name


@dataclass(frozen=True)
class Request:
    file: Path
    job: Job
    is_dry: bool

    def show(self, progress: str) -> None:
        with contextlib.suppress(OSError):
            write_unflushed(self.file.with_suffix(".progress"), progress.encode(errors="replace"))

    def answer(self, report: Report) -> None:
        write_record(self.file.with_suffix(".report"), asdict(report))
        self.file.unlink(missing_ok=True)


def open_requests(folder: Folder) -> Iterator[Request]:
    for file in sorted(_jobs(folder).glob("*.request")):
        if fields := read_record(file, lambda job, is_dry: (Job(job), bool(is_dry))):
            yield Request(file, *fields)


def forget_old_answers(folder: Folder, before: float) -> None:
    for file in _jobs(folder).glob("*.*"):
        with contextlib.suppress(FileNotFoundError):
            if file.suffix in (".report", ".progress") and file.stat().st_mtime < before:
                file.unlink()


def note_closing(folder: Folder) -> None:
    """The last conversation has closed. Whichever process next has a model distils it."""
    if folder.config.distill.enabled and waiting_transcripts(folder):
        _leave(folder, "closed.json", {"at": time.time()})


def closed_at(folder: Folder) -> float:
    return read_record(_jobs(folder) / "closed.json", lambda at: float(at)) or 0


def get_done(folder: Folder, job: Job, pulse: Pulse, *, is_dry: bool = False) -> Report:
    """Here if this process has a model, and else by the process that has, now or when one starts."""
    require_role(folder.config, job)
    lack = why_no_model(folder.config, None)
    if lack and model_pid(folder.state):
        return _by_request(folder, job, pulse, is_dry)
    run = run_job(folder, job, pulse, is_dry=is_dry)
    if lack and isinstance(run.failure, PostponedError) and not is_dry:
        _leave(folder, f"{job}.request", {"job": job, "is_dry": False})
        run.report.remarks.append("The rest is requested, and runs when DSH or a daemon next has a model.")
    return run.report


def _by_request(folder: Folder, job: Job, pulse: Pulse, is_dry: bool) -> Report:
    file = _leave(folder, f"{uuid.uuid4().hex}.request", {"job": job, "is_dry": is_dry})
    try:
        while file.exists() and (pid := model_pid(folder.state)):
            try:
                pulse.progress(file.with_suffix(".progress").read_text(encoding="utf-8", errors="replace"))
            except FileNotFoundError:
                pulse.progress(f"Waiting for pid {pid}, which has the model")
            pulse.waiting()
            time.sleep(_LOOK_SECONDS)
        if report := read_record(file.with_suffix(".report"), Report):
            return report
        raise MemsyncError(
            f"The process with the model has ended. Nothing is lost. Start it, and run `dsh-memsync {job}`."
        )
    finally:
        for suffix in (".request", ".progress", ".report"):
            file.with_suffix(suffix).unlink(missing_ok=True)
