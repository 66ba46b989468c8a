"""Killed at any point, the next start finishes or undoes the step."""

import itertools
import os
import shutil
import signal
import sys

import pytest

STEPS = ("subprocess.Popen", "os.rename", "os.link", "os.remove")
SHARES = 3


def sync_until_killed(device, step):
    """SIGKILLs a real process just before its nth git call or file replacement. False if it had fewer."""
    pid = os.fork()
    if pid == 0:
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in STEPS and next(steps) == step and os.kill(os.getpid(), 9))
        try:
            device.sync()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def after_each_kill(fleet, device, share):
    saved = fleet.root / "saved"
    for place in (device.home, fleet.remote):
        shutil.copytree(place, saved / place.name)
    for step in itertools.count(share, SHARES):
        if not sync_until_killed(device, step):
            assert step > 20
            return
        device.sync()
        yield step
        for place in (device.home, fleet.remote):
            shutil.rmtree(place)
            shutil.copytree(saved / place.name, place)


def prepare_incoming(fleet, laptop, other):
    for name in ("gone", "moved", "plain"):
        laptop.write(f"notes/{name}.md", f"{name}\n")
    fleet.settle(laptop, other)
    laptop.append("notes/x.md", "- laptop\n")
    laptop.append("notes/plain.md", "more\n")
    laptop.write("notes/new.md", "new\n")
    laptop.delete("notes/gone.md")
    laptop.move("notes/moved.md", "notes/archive/moved.md")
    laptop.sync()
    other.append("notes/x.md", "- other\n")
    other.write("inbox/idea.md", "an idea\n")


@pytest.mark.parametrize("share", range(SHARES))
def test_a_primary_killed_at_any_step_ends_as_if_it_had_not_been(fleet, pair, share):
    laptop, desktop = pair
    prepare_incoming(fleet, laptop, desktop)
    expected = laptop.files() | {"inbox/done/idea.md": "an idea\n"}
    expected["notes/x.md"] += "- other\n"
    for step in after_each_kill(fleet, desktop, share):
        files, [filed] = desktop.files(), desktop.notes_with("an idea")
        del files[filed]
        assert files == expected, step
        assert desktop.git("status", "--porcelain") == "", step
        assert desktop.head == fleet.git("rev-parse", "HEAD"), step
        # A half-applied pull, committed as an edit, would put the laptop's files in the desktop's commits.
        own = fleet.git("log", "--no-merges", "--name-only", "--format=", "--grep=Device: desktop")
        assert not {"notes/plain.md", "notes/new.md", "notes/gone.md"} & set(own.split()), step


@pytest.mark.parametrize("share", range(SHARES))
def test_a_child_killed_at_any_step_sends_its_own_text_and_no_other(fleet, family, share):
    laptop, phone = family
    prepare_incoming(fleet, laptop, phone)
    for step in after_each_kill(fleet, phone, share):
        assert phone.files("notes/**/*") == laptop.files("notes/**/*"), step
        sent = {fleet.pushed(path).rpartition("\n")[2] for path in phone.files("inbox/*")}
        assert sent == {"an idea", "- other"}, step
        assert phone.git("status", "--porcelain") == "", step


@pytest.mark.parametrize(
    ("call", "lock"),
    [
        ("update-index", "laptop/memory/.git/index.lock"),
        ("update-ref", "laptop/memory/.git/refs/heads/main.lock"),
        ("push", "remote.git/refs/heads/main.lock"),
    ],
)
def test_a_git_lock_that_our_killed_cycle_left_is_cleared_at_once(fleet, pair, call, lock):
    laptop, _ = pair
    laptop.append("notes/x.md", "four\n")
    laptop.configure(gitBin=laptop.git_that_first_runs(call, f"touch {fleet.root / lock}; kill -9 $PPID $$"))
    laptop.run("sync", code=-signal.SIGKILL)
    assert "interrupted sync" in laptop.run("sync").stderr
    assert fleet.pushed("notes/x.md").endswith("four")


def test_someone_elses_git_lock_is_left_alone(pair):
    laptop, _ = pair
    laptop.append("notes/x.md", "four\n")
    laptop.write(".git/index.lock", "")
    for _ in range(2):
        assert "index.lock" in laptop.run("sync", code=1).stderr
    laptop.delete(".git/index.lock")
    assert laptop.sync().pushed
