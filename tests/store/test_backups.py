import json
import shutil
from datetime import timedelta

import pytest

from dsh_memsync.errors import NotFoundError, RoleError
from dsh_memsync.store.backups import create_backup, find_backup, list_backups
from dsh_memsync.store.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.restoring import restore_backup
from tests.fleet import TRANSCRIPT
from tests.killing import die, run_with_points

MEMORY = {"soul.md": "s", "MEMORY.md": "m", "notebook.md": "n", "topics/王工.md": "t", "notes/a/b.png": "p"}


@pytest.fixture
def alone(alone):
    for path, text in MEMORY.items():
        alone.write(path, text)
    return alone


def back_up(device, now=None):
    return create_backup(Folder(device.config), now or local_now(), lambda _: None).id


def restore(device, name):
    folder = Folder(device.config)
    return restore_backup(folder, find_backup(folder, name), local_now(), lambda _: None)


def ids(device):
    return [backup.id for backup in list_backups(Folder(device.config))]


def memory_of(device):
    return {
        path: text for path, text in device.files().items() if not path.startswith(("backups/", ".trash/"))
    }


def test_a_backup_holds_the_memory_and_nothing_else(alone):
    for path in ("private/x.md", "inbox/2026-10-27.md", "notes/x.md.swp"):
        alone.write(path, TRANSCRIPT)
    (alone.dir / "notes/link.md").symlink_to("../private/x.md")
    name = back_up(alone)
    saved = {
        path.removeprefix(f"backups/{name}/"): text for path, text in alone.files("backups/**/*").items()
    }
    assert json.loads(saved.pop("meta.json")).items() >= {"files": 5, "bytes": 5}.items()
    assert saved == MEMORY


def test_the_newest_are_kept_and_other_folders_are_left_alone(alone):
    alone.configure(backup={"keep": 3})
    others = {f"backups/{name}/x": "x" for name in ("damaged-git-20200101-101500-1", "mine")}
    for path, text in others.items():
        alone.write(path, text)
    now = local_now()
    made = [back_up(alone, now) for _ in range(12)]
    assert made[1] == f"{made[0]}-2"
    assert ids(alone) == made[:-4:-1]
    set_back = back_up(alone, now - timedelta(days=1))
    assert ids(alone) == [made[-1], made[-2], set_back]
    assert alone.files("backups/*/x") == others


def test_a_restore_syncs_trips_no_hold_and_can_be_undone(fleet, pair):
    laptop, desktop = pair
    name = json.loads(laptop.run("backup", "create", "--json").stdout)["id"]
    for number in range(30):
        laptop.write(f"notes/{number}.md", f"note {number}")
    laptop.write("notes/x.md", "changed")
    fleet.settle(laptop, desktop)
    later = memory_of(laptop)
    said = laptop.run("backup", "restore", name).stdout
    assert "Restored 1 file, and moved 30" in said
    assert (laptop.status()["state"], laptop.held()) == ("synced", {})
    desktop.sync()
    assert desktop.files() == {"notes/x.md": "one\ntwo\nthree\n"}
    assert len(laptop.files(".trash/**/*")) == 30
    restore(laptop, said.split()[-1].strip("`."))
    assert memory_of(laptop) == later
    laptop.run("backup", "delete", name)
    assert [line.split()[0] for line in laptop.run("backup", "list").stdout.splitlines()] == ids(laptop)
    assert name not in ids(laptop)


def test_the_backup_that_is_restored_outlives_the_one_made_first(alone):
    alone.configure(backup={"keep": 1})
    name = back_up(alone)
    assert restore(alone, name).before is None
    alone.write("soul.md", "changed")
    assert [restore(alone, name).before.id, name] == ids(alone)
    assert memory_of(alone) == MEMORY


@pytest.mark.parametrize(
    "meta",
    ['{"at": 1793067300000, "files": 2, "bytes": 6}', "", '{"files": 3, "bytes": 9, "complete": true}'],
)
def test_a_backup_by_dsh_mm_or_one_that_has_lost_files_deletes_nothing(alone, meta):
    for path, text in {
        "meta.json": meta,
        "MEMORY.md": "old",
        "topics/li.md": "old",
        ".git/config": "x",
    }.items():
        alone.write(f"backups/20261027-101500-2/{path}", text)
    assert restore(alone, "backups/20261027-101500-2/").written == ["MEMORY.md", "topics/li.md"]
    assert memory_of(alone) == MEMORY | {"MEMORY.md": "old", "topics/li.md": "old"}


def test_only_a_backups_id_is_taken_and_only_a_primary_restores(alone):
    alone.configure(role="child")
    name = back_up(alone)
    for wrong in ("..", "../notes", "", "20261027-101500"):
        with pytest.raises(NotFoundError, match="backup list"):
            restore(alone, wrong)
    with pytest.raises(RoleError):
        restore(alone, name)


def test_a_kill_in_a_restore_leaves_no_half_backup_and_loses_nothing(fleet, alone):
    name = back_up(alone)
    alone.write("soul.md", "changed")
    alone.write("topics/new.md", "new")
    saved = shutil.copytree(alone.dir, fleet.root / "saved")
    for point in range(0, 1000, 2):
        shutil.rmtree(alone.dir)
        shutil.copytree(saved, alone.dir)
        if not run_with_points(lambda: restore(alone, name), lambda number, at=point: number == at and die()):
            break
        assert all(len(alone.files(f"backups/{one}/**/*")) > len(MEMORY) for one in ids(alone))
        restore(alone, name)
        assert memory_of(alone) == MEMORY
        assert {"changed", "new"} <= set(alone.files("backups/2*/**/*").values())
    assert point > 6
