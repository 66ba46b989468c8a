"""Folders that go missing, and disks that are full, read-only or blind to letter case."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest
from filelock import FileLock

from dsh_memsync import MemsyncError
from dsh_memsync.agent import reminders
from dsh_memsync.formats.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.presence import require_still_here
from tests.drive import drive_for
from tests.fleet import need, note, wait_for

X = "notes/x.md"


def status(device, code):
    return json.loads(device.run("status", "--json", code=code).stdout)


def test_a_missing_folder_pauses_and_nothing_creates_it(fleet, pair):
    laptop, _ = pair
    laptop.start()
    memory = laptop.open()
    laptop.dir.rename(away := laptop.home / "away")
    wait_for(lambda: "is missing" in (laptop.home / "output").read_text())
    for words in (
        "sync",
        "drop text",
        "write title text",
        "search x",
        "reindex",
        "resolve --delete",
        "doctor --fix",
    ):
        done = laptop.run(*words.split(), code=3)
        assert f"{laptop.dir} is missing" in done.stdout + done.stderr
    with pytest.raises(MemsyncError, match="is missing"):
        memory.call("note_add", content="text")
    assert list(reminders.notices(Folder(laptop.config), local_now())) == ["gone"]
    assert laptop.status()["state"] == "paused"
    assert not laptop.dir.exists()

    (away / X).write_text("written while it was away\n")
    away.rename(laptop.dir)
    wait_for(lambda: fleet.pushed(X) == "written while it was away")


def test_an_unmounted_drive_is_no_empty_memory(fleet, pair):
    stick, kept = fleet.device("stick", sync=False), fleet.root / "kept"
    kept.mkdir()
    with drive_for(stick) as drive:
        # A drive is a file system of its own, which is how its mount point is told from a folder.
        subprocess.run([*stick.prefix, "mount", "-t", "tmpfs", "tmpfs", kept], check=True)
        drive.run("mount", "--bind", kept)
        daemon = stick.start()
        drive.run("umount", "--lazy")
        assert status(stick, 3)["state"] == "paused"
        daemon.kill()
        stick.run("sync", code=3)
        assert list(stick.dir.iterdir()) == []
        drive.run("mount", "--bind", kept)
        stick.append(X, "four\n")
        stick.run("sync")
    assert fleet.pushed(X) == "one\ntwo\nthree\nfour"


def test_a_folder_that_goes_just_as_a_lock_is_taken_stays_gone(fleet, pair):
    laptop, _ = pair
    acquire = FileLock.acquire

    def after_moving(lock, **options):
        monkeypatch.undo()
        laptop.dir.rename(fleet.root / "away")
        return acquire(lock, **options)

    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr(FileLock, "acquire", after_moving)
    with pytest.raises(MemsyncError, match="is missing"):
        laptop.call("note_add", content="text")
    assert not laptop.dir.exists()


def test_a_mount_point_stays_when_its_drive_goes_just_as_a_lock_is_taken(fleet, pair):
    laptop, _ = pair
    folder = Folder(laptop.config)
    laptop.dir.rename(fleet.root / "away")
    folder.state.mkdir(parents=True)
    (folder.state / "write.lock").touch()
    with pytest.raises(MemsyncError, match="is missing"):
        require_still_here(folder, disk=laptop.dir.stat().st_dev + 1)
    assert list(laptop.dir.iterdir()) == []


def test_a_folder_without_its_git_pauses_until_init_joins_it_again(fleet, pair):
    laptop, _ = pair
    shutil.rmtree(laptop.dir / ".git")
    saved = laptop.save("Still writable")
    assert ".git is missing" in laptop.run("sync", code=3).stderr
    assert (laptop.status()["state"], (laptop.dir / ".git").exists()) == ("paused", False)
    laptop.run("init")
    assert fleet.paths_ever_pushed() == {X, f"notes/{saved}.md"}


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_full_or_read_only_disk_keeps_files_whole_and_is_outlasted(fleet, pair, fault):
    laptop, _ = pair
    stick = fleet.device("stick", sync=False)
    laptop.write("notes/long.md", "".join(f"line {number}\n" for number in range(9000)))
    laptop.sync()
    with drive_for(stick) as drive:
        drive.run("mount", "-t", "tmpfs", "-o", "size=4m", "stick")
        stick.run("sync")
        stick.write("notes/own.md", "not committed yet\n")
        before = stick.files()
        if fault == "full":
            with contextlib.suppress(OSError):
                stick.write("private/filler", bytes(5 * 2**20))
        else:
            drive.run("mount", "-o", "remount,ro")
        laptop.append("notes/long.md", "incoming\n")
        laptop.sync()
        for words in (["sync"], ["update", "long", "--title", "Longer"]):
            assert "Free some space or make the disk writable" in stick.run(*words, code=1).stderr
        assert "Free some space" in status(stick, 0)["lastError"]
        assert stick.files("notes/*") == before

        with open(stick.home / "output", "wb") as output:
            command = [*stick.prefix, *stick.shell("run").split()]
            fleet.daemons.append(subprocess.Popen(command, stderr=output))
        wait_for(lambda: "Free some space" in (stick.home / "output").read_text())
        stick.delete("private/filler") if fault == "full" else drive.run("mount", "-o", "remount,rw")
        wait_for(lambda: fleet.pushed("notes/own.md") and stick.read("notes/long.md").endswith("incoming\n"))


def test_names_that_clash_or_are_too_long_are_reported_and_never_deleted(fleet, pair):
    laptop, desktop = pair
    twins = ["notes/Plan.md", "notes/plan.md", "notes/caf\u00e9.md", "notes/cafe\u0301.md"]
    for path in twins:
        laptop.write(path, f"{path}\n")
    laptop.sync()
    plain, long = fleet.plain_clone(), f"notes/{'长' * 100}.md"
    plain.git("update-index", "--add", "--cacheinfo", f"100644,{plain.git('rev-parse', f'HEAD:{X}')},{long}")
    plain.git("commit", "-m", "from a disk that counts characters")
    plain.git("push")
    desktop.append(X, "four\n")
    fleet.settle(desktop, laptop)
    assert sorted(desktop.files()) == sorted([X, *twins])
    assert "cannot hold that name" in desktop.held()[long]
    assert sum("differ only in letter case or Unicode form" in w for w in desktop.status()["warnings"]) == 2
    assert fleet.pushed(long) == "one\ntwo\nthree"


def test_a_disk_that_ignores_case_loses_no_file_and_deletes_none(fleet, pair):
    laptop, _ = pair
    image, stick = fleet.root / "exfat.img", fleet.device("stick", sync=False)
    image.touch()
    os.truncate(image, 32 * 2**20)
    need("mkfs.exfat", image)
    files = {"notes/Plan.md": "upper\n", "notes/plan.md": "lower\n", "notes/a:b.md": "colon\n"}
    for path, text in files.items():
        laptop.write(path, text)
    laptop.sync()
    with drive_for(stick) as drive:
        drive.run("mount", "-t", "exfat-fuse", "-o", "loop", image)
        stick.run("sync")
        assert [held["path"] for held in status(stick, 3)["held"]] == ["notes/a:b.md", "notes/plan.md"]
        assert stick.files() == {"notes/Plan.md": "upper\n", X: "one\ntwo\nthree\n"}

        laptop.move(X, "notes/X.md")
        laptop.append("notes/plan.md", "more\n")
        laptop.sync()
        stick.append("notes/Plan.md", "edited\n")
        stick.run("sync")
        laptop.sync()
        assert stick.files() == {"notes/Plan.md": "upper\nedited\n", "notes/X.md": "one\ntwo\nthree\n"}
        assert laptop.files() == files | stick.files() | {"notes/plan.md": "lower\nmore\n"}

        laptop.delete("notes/Plan.md")
        laptop.move("notes/a:b.md", "notes/a-b.md")
        laptop.sync()
        stick.run("sync")
        assert (stick.files(), status(stick, 0)["state"]) == (laptop.files(), "synced")


def test_a_daemon_on_such_a_disk_sees_edits_of_one_size_and_lists_a_renamed_file_once(fleet, pair):
    image, stick = fleet.root / "exfat.img", fleet.device("stick", sync=False)
    image.touch()
    os.truncate(image, 32 * 2**20)
    need("mkfs.exfat", image)
    with drive_for(stick) as drive:
        drive.run("mount", "-t", "exfat-fuse", "-o", "loop", image)
        stick.run("sync")
        daemon = stick.start()
        for word in ("apple", "melon", "lemon"):
            stick.write(X, note(word))
            wait_for(lambda word=word: word in fleet.pushed(X) and word in stick.read("index.json"))
        stick.move(X, "notes/X.md")
        wait_for(lambda: list(stick.indexed()) == ["X"])
        for word in ("peach", "grape", "mango"):  # until the daemon has no more doubts of the renamed file
            stick.write(f"notes/{word}.md", word)
            wait_for(lambda word=word: fleet.pushed(f"notes/{word}.md"))
        # FUSE shows the old size under the old spelling for a second, so one edit may not be enough.
        wait_for(lambda: stick.append("notes/X.md", "olive\n") or "olive" in fleet.pushed(X))
        daemon.terminate()
        daemon.wait()
