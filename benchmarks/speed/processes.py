"""Starts programs, times them, and reads what they cost from Linux's /proc."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

OURS = Path(sys.executable).with_name("dsh-memsync")
LOAD_SECONDS = 600


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def run(*command: object, timeout: float | None = None, **variables: object) -> str:
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), env=environment(variables), **streams) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        finally:
            _end(process)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {err[-2000:]}")
    return out


def git(place: Path, *words: object) -> str:
    return run("git", "-C", place, *words)


def environment(variables: dict[str, object]) -> dict[str, str]:
    return os.environ | {name: str(value) for name, value in variables.items()}


@contextlib.contextmanager
def started(
    *command: object, log: Path, talks: bool = False, **variables: object
) -> Iterator[subprocess.Popen]:
    with open(log, "ab") as output:
        stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if talks else (subprocess.DEVNULL, output)
        options = {"stdin": stdin, "stdout": stdout, "stderr": output}
        process = subprocess.Popen(list(map(str, command)), env=environment(variables), **options)
    try:
        yield process
    finally:
        _end(process)


def _family(pid: int) -> list[int]:
    """Any process or thread may end while this looks."""
    children, threads = [], []
    with contextlib.suppress(OSError):
        threads = os.listdir(f"/proc/{pid}/task")
    for thread in threads:
        with contextlib.suppress(OSError):
            children += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return [pid, *(member for child in children for member in _family(child))]


def _end(process: subprocess.Popen) -> None:
    """By pid, since git-annex leaves the process group."""
    family = _family(process.pid) if process.poll() is None else []
    for pid in reversed(family):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


def seconds_for(work: Callable[..., object], *arguments: object, **named: object) -> float:
    start = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - start


def wait_for(condition: Callable[[], object], seconds: float = LOAD_SECONDS, pause: float = 0.003) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not done in {seconds:.0f} s")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float = 0
    resident: int = 0
    written: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))


def usage(pid: int) -> Usage:
    """Of a process and all below it, those that have ended included."""
    total = Usage()
    for member in _family(pid):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            counts = dict(line.split(": ") for line in Path(f"/proc/{member}/io").read_text().splitlines())
            cpu = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
            total += Usage(cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE"), int(counts["write_bytes"]))
    return total


def wait_for_quiet(pids: list[int], seconds: float) -> None:
    """Until they use under a tenth of a core for that long, so that nobody is timed during another's work."""

    def is_quiet() -> bool:
        before = sum(usage(pid).cpu_seconds for pid in pids)
        time.sleep(seconds)
        return sum(usage(pid).cpu_seconds for pid in pids) - before < seconds / 10

    wait_for(is_quiet)
