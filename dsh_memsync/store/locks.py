"""The locks through which the processes on one folder take turns. A kill frees any of them.

Take the sync lock or the job lock before the write lock, never after it.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from dsh_memsync.durable import write_unflushed
from dsh_memsync.errors import BusyError
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.presence import make_state, require_still_here

_PATIENCE_SECONDS = 600


def _nothing() -> None:
    pass


@contextlib.contextmanager
def _hold(state: Path, name: str, waiting: Callable[[], None]) -> Iterator[None]:
    lock = FileLock(state / f"{name}.lock", is_singleton=True)
    for _ in range(_PATIENCE_SECONDS):
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=1, poll_interval=0.005)
            break
        waiting()
    else:
        raise BusyError(
            f"Another dsh-memsync process has held {lock.lock_file} for ten minutes. "
            "Run `dsh-memsync status` to see the daemon's pid, and restart it."
        )
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _hold_in(folder: Folder, name: str, waiting: Callable[[], None]) -> Iterator[None]:
    with _hold(make_state(folder), name, waiting):
        require_still_here(folder)
        yield


def write_lock(
    folder: Folder, waiting: Callable[[], None] = _nothing
) -> contextlib.AbstractContextManager[None]:
    """Covers each change to the files, and never a network call. A thread may take it again."""
    return _hold_in(folder, "write", waiting)


def sync_lock(
    folder: Folder, waiting: Callable[[], None] = _nothing
) -> contextlib.AbstractContextManager[None]:
    """Covers one git cycle. `waiting` is called each second that another process has it."""
    return _hold_in(folder, "sync", waiting)


@contextlib.contextmanager
def job_lock(folder: Folder, waiting: Callable[[], None]) -> Iterator[None]:
    """Covers one distillation or compaction. Only another of those waits for it."""
    with _hold_in(folder, "job", waiting), _signed(folder.state, "job"):
        yield


@contextlib.contextmanager
def model_lock(state: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Held by the one process that runs the jobs that need a model."""
    with _hold(state, "model", waiting), _signed(state, "model"):
        yield


@contextlib.contextmanager
def daemon_lock(state: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Held by the one process that runs the watch loop: `run`, or else a bridge or a server."""
    with _hold(state, "daemon", waiting), _signed(state, "daemon"):
        yield


@contextlib.contextmanager
def run_lock(state: Path) -> Iterator[None]:
    """Held by `dsh-memsync run`. Any other holder of the daemon lock gives way to it."""

    def refuse() -> None:
        raise BusyError(
            f"dsh-memsync already runs on {state.parent} as pid {run_pid(state)}. Stop that process "
            "first; if it is the service, run `dsh-memsync service uninstall`."
        )

    with _hold(state, "run", refuse), _signed(state, "run"):
        yield


@contextlib.contextmanager
def _signed(state: Path, name: str) -> Iterator[None]:
    write_unflushed(state / f"{name}.pid", str(os.getpid()).encode())
    try:
        yield
    finally:
        if _signature(state, name) == os.getpid():
            with contextlib.suppress(OSError):
                (state / f"{name}.pid").unlink()


def _signature(state: Path, name: str) -> int | None:
    try:
        return int((state / f"{name}.pid").read_bytes())
    except (OSError, ValueError):
        return None


def _holder(state: Path, name: str) -> int | None:
    """A kill leaves the pid behind, so this tries the lock for an instant."""
    if (pid := _signature(state, name)) is None:
        return None
    try:
        with FileLock(state / f"{name}.lock", timeout=0.03, poll_interval=0.005):
            return None
    except Timeout:
        return pid


def daemon_pid(state: Path) -> int | None:
    return _holder(state, "daemon")


def run_pid(state: Path) -> int | None:
    return _holder(state, "run")


def model_pid(state: Path) -> int | None:
    return _holder(state, "model")


def job_pid(state: Path) -> int | None:
    return _holder(state, "job")


def lost_lock(state: Path, name: Literal["daemon", "model"]) -> bool:
    """For the holder: whether someone deleted `state`, and the lock with it."""
    return _signature(state, name) != os.getpid()
