"""A named lock in `.memsync/`, and the pid of the process that has it."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from dsh_memsync.durable import write_unflushed
from dsh_memsync.errors import BusyError

_PATIENCE_SECONDS = 600
_held: dict[tuple[Path, str], int | None] = {}
"""The inode of each lock file that this process has signed for."""


@contextlib.contextmanager
def hold(state: Path, name: str, waiting: Callable[[], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout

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
def signed(state: Path, name: str) -> Iterator[None]:
    write_unflushed(state / f"{name}.pid", str(os.getpid()).encode())
    _held[state, name] = _inode(state, name)
    try:
        yield
    finally:
        if signature(state, name) == os.getpid():
            with contextlib.suppress(OSError):
                (state / f"{name}.pid").unlink()


def _inode(state: Path, name: str) -> int | None:
    try:
        return (state / f"{name}.lock").stat().st_ino
    except OSError:
        return None


def is_still_ours(state: Path, name: str) -> bool:
    return signature(state, name) == os.getpid() and _inode(state, name) == _held.get((state, name))


def signature(state: Path, name: str) -> int | None:
    try:
        return int((state / f"{name}.pid").read_bytes())
    except (OSError, ValueError):
        return None


def holder(state: Path, name: str) -> int | None:
    """A kill leaves the pid behind, so this tries the lock for an instant."""
    if (pid := signature(state, name)) is None:
        return None
    if (is_alive := _is_alive(pid)) and _is_flocked(state / f"{name}.lock"):
        return pid
    from filelock import FileLock, Timeout

    # If that process seems gone, the lock may only be in the hands of another that is trying it.
    patience = 0 if is_alive else 0.03
    try:
        with FileLock(state / f"{name}.lock", timeout=patience, poll_interval=0.005):
            return None
    except Timeout:
        return pid


def _is_flocked(file: Path) -> bool:
    """False where it cannot be told. It spares `status` the import of filelock, a seventh of its time."""
    if sys.platform != "win32":
        import fcntl

        try:
            with open(file, "rb") as opened:
                fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _is_alive(pid: int) -> bool:
    """False where it cannot be told: to Windows, signal 0 is Ctrl-C."""
    if sys.platform != "win32" and pid > 0:
        with contextlib.suppress(OSError, OverflowError):
            os.kill(pid, 0)
            return True
    return False
