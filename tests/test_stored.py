"""Every later version opens the folders that an earlier one wrote.

`stored/1/` is what version 0.1.0 left on two devices and their remote. Never edit it or make it again: a new
format gets a folder of its own. Each device has its `memsync/config.yml`, its `memory/` without `.memsync/`,
and its `.git` as `history.bundle` and the files in `git/`. The keys in the notes are made up.

The laptop is a primary with one commit to push. The phone is a child, and has pushed a drop since.
"""

import json
import shutil

import pytest

from tests.fleet import PROJECT, Files, block, git

STORED = PROJECT / "tests" / "stored" / "1"
REMOTE = "git@example.invalid:you/memory.git"
WIFI, HIKE = "20261226-200738-wi-fi", "20261226-200739-周末爬山计划"
OLD_DENTIST, NEW_DENTIST = "20261226-200740-old-dentist", "20261226-200741-new-dentist"
BICYCLE, TRAIN = "20261226-200751-bicycle", "20261226-200757-train"
PARKING = "notes/20261226-200741-parking.md"
DROP = "phone-20261226-200755-买咖啡"
BACKUP = "20261226-200751"


def stored(name):
    return Files(STORED / name / "memory").files()


def unpack(fleet, name):
    device = fleet.blank(name)
    for part in ("memory", "memsync"):
        shutil.copytree(STORED / name / part, device.home / part)
    device.git("init", "--initial-branch=main")
    device.git("fetch", "--update-head-ok", STORED / name / "history.bundle", "refs/*:refs/*")
    device.git("read-tree", "HEAD")
    shutil.copytree(STORED / name / "git", device.dir / ".git", dirs_exist_ok=True)
    return device


@pytest.fixture
def remote(fleet, scratch_home):
    """The records hold a digest of the remote's URL, so the URL stays and git maps it to a local folder."""
    fleet.git("fetch", STORED / "remote.bundle", "refs/*:refs/*")
    settings = {
        f"url.{fleet.remote}.insteadOf": REMOTE,
        "protocol.allow": "never",
        "protocol.file.allow": "always",
    }
    for name, value in settings.items():
        git(scratch_home, "config", "--file", ".gitconfig", name, value)


@pytest.fixture
def laptop(fleet, remote):
    return unpack(fleet, "laptop")


@pytest.fixture
def phone(fleet, remote):
    return unpack(fleet, "phone")


def reported(device, *words, code=0):
    return json.loads(device.run(*words, "--json", code=code).stdout)


def test_status_knows_each_device_and_what_waits(laptop, phone):
    status = reported(laptop, "status", code=3)
    assert (status["device"], status["role"], status["remote"]) == ("laptop", "primary", REMOTE)
    assert (status["ahead"], status["behind"], status["inbox"]) == (1, 0, 0)
    assert status["conflicts"] == ["notes/tools.md"]
    assert [held["path"] for held in status["held"]] == ["notes/held.md"]
    assert {device["name"] for device in status["devices"]} == {"laptop", "phone"}
    status = reported(phone, "status", code=3)
    assert (status["role"], status["ahead"], status["inbox"], status["held"]) == ("child", 0, 1, [])
    assert (laptop.files(), phone.files()) == (stored("laptop"), stored("phone"))


def test_search_finds_each_kind_of_memory_and_nothing_private_or_forgotten(laptop, phone):
    wanted = {"router": WIFI, "雨衣": HIKE, "dentist": NEW_DENTIST, "chain": BICYCLE, "Ann": "topics/ann"}
    for query, found in wanted.items():
        assert laptop.search(query) == [found]
    assert laptop.search("sourdough", tag="weekend") == ["bread"]
    assert [found.partition("/")[0] for found in laptop.search("passport")] == ["notebook"]
    assert laptop.search("alpacas level stays") == []
    assert laptop.search("Storgata") == [NEW_DENTIST]  # a word of the note that it superseded
    assert f"[inbox/{DROP}]" in phone.run("search", "咖啡豆").stdout
    assert (laptop.files(), phone.files()) == (stored("laptop"), stored("phone"))


def test_every_text_is_read_whole(laptop):
    memory, files = laptop.open(), stored("laptop")
    for name in (WIFI, HIKE, NEW_DENTIST, BICYCLE, TRAIN, "tools"):
        assert files[f"notes/{name}.md"].strip() in memory.call("memory_read", id=name)
    assert f"superseded_by: {NEW_DENTIST}" in laptop.run("read", OLD_DENTIST).stdout
    assert "Sourdough needs twelve hours." in memory.call("memory_read", id="Bread")
    assert files["topics/ann.md"].strip() in memory.call("memory", op="read", path="topics/ann.md")
    lines = json.loads(memory.call("note_list"))["notes"]
    assert [line["content"] for line in lines] == ["Renew the passport", "周五交房租"]
    assert lines[0]["tag"] == "todo"
    prompt = laptop.run("prompt").stdout
    assert "Answer briefly. 回答要简短。" in prompt
    assert "- Lives in Oslo, and drinks tea." in prompt
    assert laptop.files() == files


def test_history_names_tools_and_devices_and_brings_a_version_back(laptop):
    commits = reported(laptop, "history", "--limit", "100")
    assert len(commits) == 21
    assert {commit["device"] for commit in commits} == {"laptop", "phone"}
    assert "memory_update on laptop" in laptop.run("history", WIFI).stdout
    laptop.run("restore", WIFI)
    assert "The router is in the cellar." in laptop.read(f"notes/{WIFI}.md")


def test_the_trash_gives_its_note_back(laptop):
    [item] = reported(laptop, "trash", "list")
    assert (item["id"], item["path"]) == ("20261226-200742-768", PARKING)
    laptop.run("trash", "restore", item["id"])
    assert laptop.read(PARKING) == stored("laptop")[f".trash/{item['id']}/{PARKING}"]


def test_the_backup_puts_the_memory_back_as_it_was(laptop):
    assert [(one["id"], one["files"]) for one in reported(laptop, "backup", "list")] == [(BACKUP, 12)]
    laptop.write("notes/bread.md", "burnt\n")
    laptop.run("backup", "restore", BACKUP, "--exact")
    assert laptop.read("notes/bread.md") == stored("laptop")["notes/bread.md"]
    assert laptop.read(f"notes/{TRAIN}.md") is None


def test_sync_goes_on_where_it_stopped_and_changes_no_byte(fleet, laptop, phone):
    published = fleet.git("rev-parse", "main")
    assert reported(laptop, "sync")["filed"] == [f"inbox/{DROP}.md"]
    status = phone.open().sync()
    assert (status["state"], status["inbox"], status["held"]) == ("synced", 0, [])
    assert laptop.head == phone.head == fleet.git("rev-parse", "main")
    assert fleet.git("merge-base", published, "main") == published

    [coffee] = laptop.notes_with("咖啡豆")
    before = stored("phone")
    filed = {coffee: laptop.read(coffee), f"inbox/done/{DROP}.md": before.pop(f"inbox/{DROP}.md")}
    assert laptop.files() == stored("laptop") | filed
    assert phone.files() == before | filed | {f"notes/{TRAIN}.md": stored("laptop")[f"notes/{TRAIN}.md"]}
    for private in ("alpacas", "stays on the laptop", "fake0000"):
        assert private in "".join(stored("laptop").values())
        assert private not in fleet.text_ever_pushed()


def test_the_conflict_block_can_be_settled(laptop):
    assert laptop.read("notes/tools.md") == block(laptop="- editor: vim", phone="- editor: emacs")
    laptop.run("resolve", "notes/tools.md", "--keep", "phone")
    assert laptop.read("notes/tools.md") == "- editor: emacs\n"


def test_the_transcript_is_still_distilled(laptop, endpoint):
    laptop.run("config", "set", "model.baseUrl", endpoint.settings["baseUrl"])
    laptop.run("config", "set", "model.name", endpoint.settings["name"])
    laptop.run("config", "set", "model.apiKeyEnv", endpoint.settings["apiKeyEnv"])
    laptop.run("distill", "--dry-run")
    assert "My neighbour keeps alpacas." in str(endpoint.requests)


def test_a_secret_that_was_allowed_stays_allowed(laptop):
    laptop.sync()  # until git's index is fresh, every committed file vouches for its secrets
    laptop.write("notes/again.md", laptop.read("notes/allowed.md"))
    assert [held["path"] for held in laptop.open().sync()["held"]] == ["notes/held.md"]


def test_a_file_that_was_excluded_catches_up(phone):
    assert phone.read("notes/shed.draft.md") == "Sketch the garden shed.\n"
    phone.run("config", "set", "exclude", "null")
    assert phone.open().sync()["held"] == []
    assert phone.read("notes/shed.draft.md") == "Sketch the garden shed.\nPaint it green.\n"


def test_the_last_shared_commit_still_shows_up_a_rewritten_remote(fleet, laptop):
    earlier = fleet.git("rev-parse", "main~2")
    fleet.git("update-ref", "refs/heads/main", earlier)
    laptop.git("update-ref", "refs/remotes/origin/main", earlier)  # as after a plain `git fetch`
    assert "--accept-remote" in laptop.run("sync", code=3).stderr
    assert fleet.git("rev-parse", "main") == earlier
