import contextlib
import os
import re
import signal
import subprocess
import sys
import sysconfig

from tests.fleet import PROJECT, block, wait_for


@contextlib.contextmanager
def started(command, tmp_path, **options):
    """Everything that `command` starts ends with the test."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    env = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=env, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def page(name):
    return (PROJECT / name).read_text(encoding="utf-8")


def test_the_walk_through(tmp_path):
    [script] = re.findall(r"```bash\n(.*?)```", page("README.md"), re.DOTALL)
    with started(["bash", "-ec", script], tmp_path, stdout=subprocess.PIPE) as shell:
        printed = shell.communicate(timeout=120)[0]
    assert shell.returncode == 0
    assert "- editor: nano\n" in printed
    assert "-wi-fi.md:The router is upstairs." in printed
    arms = {"laptop": "- editor: vim", "desktop": "- editor: emacs"}
    assert block(**arms) in printed or block(**dict(reversed(arms.items()))) in printed
    assert [file.read_text() for file in tmp_path.glob("*/*/memory/notes/tools.md")] == [
        "- editor: emacs\n"
    ] * 3


def test_the_agents_commands_and_the_python_example(tmp_path):
    [commands] = re.findall(r"```sh\n(dsh-memsync connect.*?)```", page("README.md"), re.DOTALL)
    [program] = re.findall(r"```python\n(.*?)```", page("docs/tools.md"), re.DOTALL)
    for command in (["bash", "-ec", commands], [sys.executable, "-c", program]):
        with started(command, tmp_path, stdout=subprocess.PIPE) as process:
            assert process.communicate(timeout=120)[0].count("  The router is upstairs.") == 2
        assert process.returncode == 0


def test_make_run_sets_a_device_up_and_starts_the_daemon(fleet, scratch_home):
    remote = fleet.root / "it's $a remote.git"
    built = ["--old-file=.venv/installed", f"BIN={sysconfig.get_path('scripts')}"]
    with started(["make", "-C", PROJECT, *built, "run", f"REMOTE={remote}", "ROLE=child"], fleet.root):
        device = fleet.blank(scratch_home / ".dsh")
        wait_for(lambda: device.read(".memsync/first-cycle.json"))
        status = device.status()
    assert (status["role"], status["remote"], status["state"]) == ("child", str(remote), "synced")
    assert status["daemon"]
