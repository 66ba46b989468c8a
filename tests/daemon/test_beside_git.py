"""A person uses plain git, or deletes `.memsync/`, while the daemon runs."""

import shlex

import pytest

from dsh_memsync.progress import Reporter
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.swap import Swapper
from dsh_memsync.sync.cycle import Request, run_cycle
from tests.fleet import wait_for

X = "notes/x.md"


def idle(device):
    """Starts a daemon, and returns when it has no cycle left to run."""
    device.configure(pollSeconds=0.2)
    device.start()
    wait_for(lambda: list(device.source.records.glob("status*")))


def complaints(device):
    lines = (device.home / "output").read_text().splitlines()
    return [line for line in lines if " INFO " not in line]


def test_a_file_syncs_once_its_line_is_taken_out_of_gits_exclude(fleet, pair):
    laptop, _ = pair
    rules = laptop.read(".git/info/exclude")
    laptop.append(".git/info/exclude", "notes/mine.md\n")
    laptop.write("notes/mine.md", "mine\n")
    idle(laptop)
    laptop.write(".git/info/exclude", rules)
    wait_for(lambda: fleet.pushed("notes/mine.md"), 10)


@pytest.mark.parametrize(
    "command", ["commit --allow-empty -m more", "commit --amend -m other", "reset --soft HEAD~1"]
)
def test_a_branch_that_plain_git_moved_is_synced(fleet, pair, command):
    laptop, _ = pair
    laptop.append(X, "four\n")
    idle(laptop)
    laptop.git(*command.split())
    wait_for(lambda: laptop.head == fleet.git("rev-parse", "HEAD"), 10)
    assert fleet.pushed(X).endswith("four")
    assert not complaints(laptop)


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_only_someone_elses_change_outdates_a_cycle_and_an_idle_look_starts_no_git(pair, refs, request):
    laptop, desktop = pair
    if refs == "reftable":
        request.getfixturevalue("new_git")
        laptop.git("refs", "migrate", "--ref-format=reftable")
    desktop.write("notes/theirs.md", "theirs\n")
    desktop.sync()
    laptop.append(X, "four\n")
    calls = laptop.home / "calls"
    laptop.configure(gitBin=laptop.git_that_runs(f"echo >> {calls}"))
    folder = Folder(laptop.config)
    clone = run_cycle(folder, Swapper(folder), Request(), Reporter()).clone
    assert not clone.was_changed()
    laptop.git("pack-refs", "--all")
    assert not clone.was_changed()
    calls.unlink()
    assert (clone.was_changed(), calls.exists()) == (False, False)
    for command in ("switch -c other", "config remote.origin.url elsewhere"):
        laptop.git(*command.split())
        assert (clone.was_changed(), clone.was_changed()) == (True, False)


@pytest.mark.parametrize(
    ("call", "script"),
    [
        ("update-ref", "git reset --soft HEAD~1"),
        ("ls-files", "git switch -c other && git switch main"),
        ("update-index", "touch .git/index.lock; (sleep 0.5; rm .git/index.lock) >/dev/null 2>&1 &"),
        ("ls-files", "rm -rf .memsync"),
        ("update-ref", "rm -rf .memsync"),
    ],
)
def test_a_cycle_that_a_person_cuts_across_is_run_again_with_no_complaint(fleet, pair, call, script):
    laptop, _ = pair
    laptop.append(X, "four\n")
    laptop.sync()
    laptop.write("notes/a.md", "a\n")
    laptop.configure(gitBin=laptop.git_that_first_runs(call, f"cd {shlex.quote(str(laptop.dir))}; {script}"))
    laptop.start()
    wait_for(lambda: fleet.pushed("notes/a.md"))
    assert not complaints(laptop)


def test_state_that_is_deleted_during_a_poll_is_no_lack_of_file_events(fleet, server):
    laptop = fleet.device("laptop", remote=server.url, pollSeconds=0.2)
    asked = laptop.home / "asked"
    delete = f"rm {asked} 2>/dev/null && rm -rf {laptop.dir}/.memsync && sleep 1"
    laptop.configure(gitBin=laptop.git_that_runs(f'case "$*" in *ls-remote*) {delete};; esac'))
    idle(laptop)
    asked.touch()
    wait_for(lambda: (laptop.home / "output").read_text().count("Watching") == 2)
    assert not complaints(laptop)
