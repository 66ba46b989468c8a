import json
from datetime import timedelta

import pytest

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.store.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.trash import expire_trash, find_trashed, list_trash, trash_folder
from dsh_memsync.sync.restoring import restore_trashed

OLD, NEW = "20261027-101500-123", "20261028-101500-000"
FOREIGN = {
    ".trash/Untitled.md": "obsidian",
    ".trash/2020/x.md": "obsidian",
    ".trash/20200101-101500": "a file",
}


@pytest.fixture
def alone(alone):
    ours = {f"{OLD}/topics/li.md": "old", f"{OLD}/notes/todo": "list", f"{NEW}/topics/li.md": "new"}
    for path, text in (FOREIGN | {f".trash/{path}": text for path, text in ours.items()}).items():
        alone.write(path, text)
    return alone


def restore(device, *names):
    return restore_trashed(Folder(device.config), find_trashed(Folder(device.config), *names))


def test_a_deleted_topic_comes_back_on_every_device(fleet, laptop):
    laptop.write("topics/li.md", "- a fact\n")
    laptop.call("memory", op="delete", path="topics/li.md")
    [item] = json.loads(laptop.run("trash", "list", "--json").stdout)
    assert (item["path"], item["bytes"]) == ("topics/li.md", 9)
    laptop.run("trash", "restore", item["id"], item["path"])
    assert fleet.pushed("topics/li.md") == "- a fact"
    assert list((laptop.dir / ".trash").iterdir()) == []


def test_a_path_means_its_newest_an_id_all_of_its_files_and_a_taken_name_gets_a_number(alone):
    alone.write("notes/todo", "present")
    assert restore(alone, "topics/li.md") == ["topics/li.md"]
    assert restore(alone, OLD) == ["notes/todo-2", "topics/li-2.md"]
    restored = {
        "notes/todo": "present",
        "notes/todo-2": "list",
        "topics/li.md": "new",
        "topics/li-2.md": "old",
    }
    assert alone.files() == FOREIGN | restored


def test_purge_and_empty_leave_other_programs_files(alone):
    assert "1 file" in alone.run("trash", "purge", OLD, "topics/li.md").stdout
    assert [(item.id, item.path) for item in list_trash(Folder(alone.config))] == [
        (NEW, "topics/li.md"),
        (OLD, "notes/todo"),
    ]
    alone.run("trash", "empty")
    assert alone.files() == FOREIGN


@pytest.mark.parametrize(("days", "left"), [(30, ["29"]), (7, []), (0, ["31", "29"])])
def test_only_our_files_expire(alone, days, left):
    alone.configure(trash={"keepDays": days})
    now = local_now() + timedelta(days=365)
    for age in (29, 31):
        alone.write(f"{trash_folder(now - timedelta(days=age))}/notes/aged.md", str(age))
    expire_trash(Folder(alone.config), now)
    assert list(alone.files(".trash/*/notes/aged.md").values()) == left
    assert alone.files().items() >= FOREIGN.items()


def test_nothing_is_restored_from_or_to_a_place_outside(fleet, alone):
    (alone.dir / ".trash/20200101-101500-000").symlink_to(alone.home / "memsync")
    alone.write(f".trash/{NEW}/.git/hooks/x", "x")
    for names in (("..",), (OLD, "../../soul.md"), ("20200101-101500-000",), ("Untitled.md",)):
        with pytest.raises(NotFoundError, match="trash list"):
            restore(alone, *names)
    with pytest.raises(UsageError, match="no place for memory"):
        restore(alone, NEW)
    expire_trash(Folder(alone.config), local_now())
    assert alone.source.file.exists()
