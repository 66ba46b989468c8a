"""The locks through which the processes on one folder take turns. A kill frees any of them.

Take the sync lock before the write lock, never after it.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dsh_memsync.durable import write_unflushed
from dsh_memsync.errors import BusyError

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


def write_lock(
    state: Path, waiting: Callable[[], None] = _nothing
) -> contextlib.AbstractContextManager[None]:
    """Covers each change to the files, and never a network call. A thread may take it again."""
    return _hold(state, "write", waiting)


def sync_lock(state: Path, waiting: Callable[[], None] = _nothing) -> contextlib.AbstractContextManager[None]:
    """Covers one git cycle. `waiting` is called each second that another process has it."""
    return _hold(state, "sync", waiting)


@contextlib.contextmanager
def daemon_lock(state: Path) -> Iterator[None]:
    """Held by the one process that runs the watch loop."""
    lock = FileLock(state / "daemon.lock")
    try:
        # `daemon_pid` takes the lock for an instant, so one failed try proves nothing.
        lock.acquire(timeout=1, poll_interval=0.005)
    except Timeout:
        raise BusyError(
            f"dsh-memsync already runs on {state.parent} as pid {daemon_pid(state)}. Stop that process "
            "first; if it is the service, run `dsh-memsync service uninstall`."
        ) from None
    try:
        write_unflushed(state / "daemon.pid", str(os.getpid()).encode())
        yield
    finally:
        with contextlib.suppress(OSError):
            (state / "daemon.pid").unlink()
        lock.release()


def daemon_pid(state: Path) -> int | None:
    try:
        pid = int((state / "daemon.pid").read_bytes())
    except (OSError, ValueError):
        return None
    try:
        with FileLock(state / "daemon.lock", timeout=0.03, poll_interval=0.005):
            return None
    except Timeout:
        return pid


def lost_daemon_lock(state: Path) -> bool:
    """For the holder: whether someone deleted `state`, and the lock with it."""
    return not (state / "daemon.pid").exists()
