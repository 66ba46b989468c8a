"""A year of use stays small."""

import os
import random

import pytest

from dsh_memsync.progress import Reporter
from dsh_memsync.repo import history
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.objects import PLAIN, Change, Entry
from dsh_memsync.repo.repack import repack_if_grown
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.cycle import tidy
from tests.fleet import git, wait_for


def size(place):
    return sum(file.stat().st_size for file in (place / "objects").rglob("*"))


def grow(device):
    """A few large objects, far below git's own count."""
    device.write("notes/long.md", random.Random(1).randbytes(300_000).hex() + "\n")
    for number in range(6):
        device.append("notes/long.md", f"line {number}\n")
        device.sync()


def test_the_repository_and_a_local_remote_are_repacked_by_size_and_once(fleet, pair):
    laptop, desktop = pair
    assert not repack_if_grown(Folder(laptop.config), Reporter())
    grow(laptop)
    before = [size(laptop.dir / ".git"), size(fleet.remote)]
    laptop.run("sync")
    assert [size(laptop.dir / ".git") < before[0] / 3, size(fleet.remote) < before[1] / 3] == [True, True]
    assert not repack_if_grown(Folder(laptop.config), Reporter())
    laptop.append("notes/x.md", "four\n")
    fleet.settle(laptop, desktop)
    assert desktop.files() == laptop.files()


def test_the_daemon_repacks_when_it_is_idle(pair, tmp_path):
    laptop, _ = pair
    grow(laptop)
    (tmp_path / "sitecustomize.py").write_text(
        "import dsh_memsync.daemon.schedule as s; s.IDLE_SECONDS = 0.5"
    )
    laptop.start(env={"PYTHONPATH": str(tmp_path)})
    wait_for(lambda: laptop.log.count("Repacked") == 2)


def test_damage_that_a_repack_meets_is_mended(fleet, pair):
    laptop, _ = pair
    grow(laptop)
    oid = laptop.git("rev-parse", "HEAD~2:notes/long.md")
    laptop.delete(f".git/objects/{oid[:2]}/{oid[2:]}")
    tidy(Folder(laptop.config), Reporter())
    assert laptop.status()["state"] == "pending"
    laptop.sync()
    assert laptop.git("cat-file", "-t", oid) == "blob"


def packs(place):
    return len(list(place.glob("objects/pack/*.pack")))


def test_a_large_folder_keeps_each_commit_in_its_pack_until_there_are_many(fleet, pair, monkeypatch):
    laptop, desktop = pair
    monkeypatch.setattr(history, "_MANY_FILES", 0)
    monkeypatch.setattr(history, "_MOST_PACKS", 3)
    places = (laptop.dir / ".git", fleet.remote, desktop.dir / ".git")
    for number, kept in enumerate((1, 2, 3, 3)):
        laptop.append("notes/x.md", f"line {number}\n")
        laptop.sync()
        desktop.sync()
        assert desktop.files() == laptop.files()
        assert list(map(packs, places)) == [kept] * 3
    for place in places:
        git(place, "fsck", "--strict")


def test_several_commits_never_share_a_pack_without_deltas(fleet, pair, monkeypatch):
    laptop, desktop = pair
    monkeypatch.setattr(history, "_MANY_FILES", 0)
    for number in range(2):
        laptop.append("notes/x.md", f"line {number}\n")
        laptop.commit()
    laptop.sync()
    desktop.sync()
    assert desktop.files() == laptop.files()
    assert (packs(fleet.remote), packs(desktop.dir / ".git")) == (0, 0)


def test_a_pack_that_a_killed_git_left_marked_is_repacked_and_a_persons_is_not(pair):
    laptop, _ = pair
    grow(laptop)
    marks = {}
    for name, text in (("killed", "fast-import"), ("own", "")):
        marks[name] = laptop.dir / f".git/objects/pack/pack-{name}.keep"
        marks[name].write_text(text)
        os.utime(marks[name], (1e9, 1e9))
    assert repack_if_grown(Folder(laptop.config), Reporter())
    assert [name for name, mark in marks.items() if mark.exists()] == ["own"]


@pytest.mark.parametrize(("files", "digits", "is_kept"), [(5000, 1, True), (4900, 100, False)])
def test_a_folder_is_large_by_the_number_of_its_files_and_not_by_their_names(pair, files, digits, is_kept):
    laptop, _ = pair
    entry = Entry(PLAIN, laptop.git("rev-parse", "HEAD:notes/x.md"))
    changes = [Change(f"notes/{number:0{digits}}.md", None, entry) for number in range(files)]
    Clone(Folder(laptop.config), Reporter()).index_from_history(changes)
    assert history.keeps_pack(laptop.dir) == is_kept
