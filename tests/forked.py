"""Runs a command in a process of its own, forked from a Python that has loaded the package already.

Loading takes most of a short command's time. The command still has its own pid, environment, streams, locks
and exit code, and sees nothing that a test has patched.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_PROJECT = Path(__file__).parent.parent
# Few commands need these, and their libraries would make every fork slower.
_LOADED_LATE = ("dsh_memsync.web", "dsh_memsync.agent.mcp_server", "dsh_memsync.meaning")
_idle = []


def _read_at_start(env):
    """The variables that a running Python no longer heeds."""
    names = ("LANG", "LC_", "PYTHON", "LD_")
    return {name: value for name, value in env.items() if name.startswith(names)}


def run(words, env, stdin, timeout):
    """Like `subprocess.run` of `python -m dsh_memsync WORDS`. At `timeout` the command dies of SIGALRM."""
    try:
        parent = _idle.pop()
    except IndexError:
        parent = _Parent(env)
    if parent.started_with != _read_at_start(env):
        parent.close()
        parent = _Parent(env)
    os.umask(umask := os.umask(0o022))
    request = pickle.dumps((list(map(os.fsdecode, words)), env, os.getcwd(), umask, timeout))
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        os.pwrite(given.fileno(), stdin, 0)
        socket.send_fds(parent.line, [b"."], [file.fileno() for file in (given, out, err)])
        parent.line.sendall(request)
        code = int(parent.line.recv(16))
        _idle.append(parent)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, code, out.read(), err.read())


class _Parent:
    """The process that forks. It runs one command at a time, and ends when its line is closed."""

    def __init__(self, env):
        self.started_with = _read_at_start(env)
        self.line, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                cwd=_PROJECT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self.close)

    def close(self):
        self.line.close()
        self._process.terminate()
        self._process.wait()


def _load(package):
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if found.name not in _LOADED_LATE:
            (_load if found.ispkg else importlib.import_module)(found.name)


def _fork_for_each_request(line):
    """Returns only in a fork, with its request and its streams."""
    with line, line.makefile("rb") as requests:
        while streams := socket.recv_fds(line, 1, 3)[1]:
            request = pickle.load(requests)
            if not (pid := os.fork()):
                return request, streams
            for stream in streams:
                os.close(stream)
            line.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    sys.exit()


def _become_the_command(request, streams):
    words, env, folder, umask, timeout = request
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(folder)
    os.umask(umask)
    signal.alarm(timeout)
    sys.argv[1:] = words
    try:
        importlib.import_module("dsh_memsync.cli").main()
    except SystemExit as ending:
        # What Python does at its end, short of taking every module apart.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ending.code or 0)


if __name__ == "__main__":
    _load("dsh_memsync")
    gc.freeze()
    _become_the_command(*_fork_for_each_request(socket.socket(fileno=int(sys.argv[1]))))
