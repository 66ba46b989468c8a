"""A whole vault as the memory: nothing in it is lost, moved or published unasked."""

import json
import shutil

import pytest

from dsh_memsync.errors import UsageError
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.editing import editing
from tests.fleet import KEY, TRANSCRIPT, note

MARKER, NO_MARKER = ".memsync-vault", ".memsync-no-vault"
VAULT = {".obsidian/app.json": "{}", "Home.md": "Welcome home.\n", "inbox/idea.md": "A kite.\n"}
WORK = {"Work/a.md": "Budget for May.\nAsk Ann.\n", "Work/b.md": "Roof tiles.\n"}
OWN_INDEX = '{"pages": ["my own list"]}\n'
TOPIC_DROP = "---\ntopic: ann\n---\n- likes tea\n"


def holding(fleet, name, files, **settings):
    """A device whose folder has `files` at its first sync."""
    device = fleet.device(name, sync=False, **settings)
    for path, text in files.items():
        device.write(path, text)
    device.sync()
    return device


def warnings(device):
    return "\n".join(device.status()["warnings"])


def undo_an_hour(device):
    return device.run("undo", "--since", "1h", "--yes").stdout


@pytest.fixture
def vault(fleet):
    return holding(fleet, "laptop", VAULT | WORK, include=["*.md"])


@pytest.fixture
def desktop(fleet, vault):
    """A second primary of the vault, with no `include`."""
    return fleet.device("desktop")


# Undo


@pytest.mark.parametrize("message", [None, "My vault"])
@pytest.mark.parametrize("way_in", ["at once", "include", "exclude", "ignore file", "hold"])
def test_undo_since_leaves_what_the_folder_had_before(fleet, way_in, message):
    settings = {"include": [] if way_in == "include" else ["*.md"]}
    settings["exclude"] = ["Home.md"] if way_in == "exclude" else []
    more = {"ignore file": {".gitignore": "Home.md\n"}, "hold": {"Home.md": KEY}}.get(way_in, {})
    laptop = holding(fleet, "laptop", VAULT | more, **settings)
    laptop.configure(include=["*.md"], exclude=[])
    if more:
        laptop.write(*{"hold": ("Home.md", VAULT["Home.md"])}.get(way_in, (".gitignore", "# none\n")))
    laptop.sync(message=message)
    laptop.save("Oops", "junk")
    laptop.write("Later.md", "by a shell\n")
    laptop.sync()
    undo_an_hour(laptop)
    assert (fleet.pushed("Home.md"), fleet.pushed("inbox/idea.md")) == ("Welcome home.", "A kite.")
    assert fleet.pushed(MARKER)
    assert (laptop.notes_with("junk"), laptop.read("Later.md")) == ([], None)


def test_an_undo_that_itself_commits_what_include_brings_in_still_takes_back_the_last_edit(fleet):
    laptop = holding(fleet, "laptop", VAULT)
    laptop.write("notes/junk.md", "junk\n")
    laptop.sync()
    laptop.write("Older.md", "No cycle has seen this.\n")
    laptop.configure(include=["*.md"])
    planned = json.loads(laptop.run("undo", "--since", "1h", "--dry-run", "--json").stdout)["changes"]
    assert [change["path"] for change in planned] == ["notes/junk.md"]
    undo_an_hour(laptop)
    assert (laptop.read("notes/junk.md"), bool(fleet.pushed("Older.md"))) == (None, True)


def test_undo_moves_a_note_back_into_the_vaults_inbox_with_its_later_lines(fleet, vault, desktop):
    vault.move("inbox/idea.md", "Work/idea.md")
    fleet.settle(vault, desktop)
    desktop.append("Work/idea.md", "With lights.\n")
    desktop.sync()
    vault.run("undo", "--since", "1h", "--device", "laptop", "--yes")
    assert (vault.read("inbox/idea.md"), vault.read("Work/idea.md")) == ("A kite.\nWith lights.\n", None)


# index.json


@pytest.mark.parametrize("text", [OWN_INDEX, '// mine\n{"notes": ["a"]}'])
def test_a_vaults_own_index_stays_and_hides_no_vault(fleet, text):
    laptop = holding(fleet, "laptop", VAULT | {"index.json": text})
    laptop.save("New")
    laptop.run("reindex")
    laptop.sync()
    assert (laptop.read("index.json"), laptop.read("inbox/idea.md")) == (text, "A kite.\n")


@pytest.mark.parametrize("files", [VAULT, {"notes/a.md": "a\n"}])
@pytest.mark.parametrize("track", ["auto", True, False])
def test_a_repositorys_own_index_is_not_committed_over(fleet, files, track):
    plain = fleet.plain_clone()
    for path, text in (files | {"index.json": OWN_INDEX}).items():
        plain.write(path, text)
    plain.push()
    laptop = fleet.device("laptop", trackIndex=track)
    laptop.save("New")
    laptop.sync()
    assert fleet.pushed("index.json") == OWN_INDEX.strip()
    assert OWN_INDEX in (laptop.read("index.json"), laptop.read("private/index.json"))
    assert fleet.pushed("inbox/idea.md") == files.get("inbox/idea.md", "").strip()


def test_another_index_is_kept_when_ours_takes_its_place(fleet):
    laptop = holding(fleet, "laptop", {"notes/a.md": "a\n", "index.json": OWN_INDEX}, trackIndex=True)
    joined = holding(fleet, "desktop", VAULT | {"index.json": OWN_INDEX})
    for device in (laptop, joined):
        assert (device.indexed(), device.files("private/*")) == (["a"], {"private/index.json": OWN_INDEX})
        assert "private/index.json" in warnings(device)


# Moves


@pytest.mark.parametrize("to", ["Work/renamed.md", "a.md"])
def test_a_note_that_is_moved_among_synced_ones_needs_no_include(fleet, vault, desktop, to):
    desktop.append("Work/a.md", "And Bob.\n")
    desktop.move("Work/a.md", "Work/first.md")
    desktop.commit()
    desktop.move("Work/first.md", to)
    fleet.settle(desktop, vault)
    assert (vault.read("Work/a.md"), vault.read(to)) == (None, WORK["Work/a.md"] + "And Bob.\n")


@pytest.mark.parametrize("way", ["forget", "restore", "undo"])
def test_a_note_that_is_brought_back_needs_no_include(fleet, vault, desktop, way):
    desktop.call("memory_forget", id="Work/a", mode="archive" if way == "forget" else "delete")
    fleet.settle(desktop, vault)
    if way == "forget":
        said = desktop.call("memory_forget", id="Work/a", mode="restore")
    else:
        said = desktop.run(*{"undo": ("undo", desktop.head)}.get(way, ("restore", "Work/a.md"))).stdout
    fleet.settle(desktop, vault)
    assert vault.read("Work/a.md") == WORK["Work/a.md"]
    assert "this device" not in said


@pytest.mark.parametrize("decision", ["delete", "include"])
def test_a_move_to_where_nothing_syncs_waits_for_a_decision(fleet, vault, desktop, decision):
    desktop.move("Work/a.md", "Personal/a.md")
    fleet.settle(desktop, vault)
    assert vault.read("Work/a.md")
    assert "outside what syncs" in desktop.held()["Work/a.md"]
    desktop.run("resolve", "--delete") if decision == "delete" else desktop.configure(include=["Personal/"])
    fleet.settle(desktop, vault)
    assert (vault.read("Work/a.md"), desktop.held()) == (None, {})
    assert ("Personal/a.md" in fleet.paths_ever_pushed()) == (decision == "include")


def test_a_move_out_of_what_include_covers_unpublishes_and_says_so(fleet):
    laptop = holding(fleet, "laptop", VAULT | WORK, include=["Work/"])
    laptop.move("Work/a.md", "Personal/a.md")
    laptop.sync()
    assert (fleet.pushed("Work/a.md"), fleet.pushed("Personal/a.md")) == ("", "")
    assert "Work/a.md" in warnings(laptop)


def test_a_note_that_a_tool_has_just_changed_can_be_renamed(fleet, vault, desktop):
    with editing(Folder(desktop.config), "memory_update") as edit:
        edit.write("Work/a.md", WORK["Work/a.md"] + "And Bob.\n")
    desktop.move("Work/a.md", "Work/renamed.md")
    fleet.settle(desktop, vault)
    assert "And Bob" in vault.read("Work/renamed.md")


def test_a_move_that_copies_first_and_deletes_later_waits_too(fleet, desktop):
    desktop.write("Work/copy.md", WORK["Work/a.md"])
    desktop.sync()
    desktop.delete("Work/a.md")
    desktop.sync()
    assert (list(desktop.held()), fleet.pushed("Work/copy.md")) == (["Work/a.md"], "")


@pytest.mark.parametrize("has_state", [True, False])
def test_a_local_copy_is_not_published_when_the_note_is_deleted(fleet, desktop, has_state):
    desktop.write("Work/mine.md", WORK["Work/a.md"] + "Resign.\n")
    desktop.sync()
    if not has_state:
        shutil.rmtree(desktop.dir / ".memsync")
    desktop.delete("Work/a.md")
    desktop.sync()
    assert "Resign" not in fleet.text_ever_pushed()


def test_a_rename_does_not_publish_what_include_no_longer_covers(fleet, desktop):
    desktop.configure(include=["*.md"])
    desktop.write("Work/mine.md", "Resign.\n")
    desktop.commit()
    desktop.configure(include=[])
    desktop.move("Work/mine.md", "Work/plan.md")
    fleet.settle(desktop)
    assert "Resign" not in fleet.text_ever_pushed()
    assert desktop.read("Work/plan.md")


# Telling a vault


def test_include_before_the_first_sync_makes_a_vault_and_that_is_said(fleet):
    files = {"notes/a.md": "a\n", "README.md": "r\n", "inbox/idea.md": "A kite.\n"}
    laptop = holding(fleet, "laptop", files, include=["*.md"])
    assert fleet.pushed("inbox/idea.md")
    assert NO_MARKER in warnings(laptop)


def test_an_editors_settings_alone_do_not_stop_the_filing_of_a_memory_that_they_join(fleet):
    laptop = holding(fleet, "laptop", {"inbox/first.md": "The first drop.\n"})
    desktop = holding(fleet, "desktop", {".obsidian/app.json": "{}"})
    laptop.sync()
    for device in (laptop, desktop):
        device.write("inbox/next.md", f"From {device.home.name}.\n")
        device.sync()
        assert device.notes_with(f"From {device.home.name}")
    assert MARKER not in warnings(desktop)


def test_the_way_out_lasts_on_every_primary(fleet, vault):
    desktop = fleet.device("desktop", include=["*.md"])
    vault.delete("inbox/idea.md")
    vault.move(MARKER, NO_MARKER)
    fleet.settle(vault, desktop)
    third = holding(fleet, "third", {".obsidian/app.json": "{}"})
    fleet.settle(third, vault, desktop)
    desktop.write("inbox/next.md", "A drop.\n")
    desktop.sync()
    assert desktop.notes_with("A drop")


@pytest.mark.parametrize("include", [[], ["*.md"]])
def test_a_vault_that_joins_as_a_child_keeps_its_inbox(fleet, pair, include):
    phone = holding(fleet, "phone", VAULT, role="child", include=include)
    phone.call("memory_inbox", title="Bins", content="On Tuesday.")
    fleet.settle(phone, pair[0])
    assert (phone.read("inbox/idea.md"), len(phone.notes_with("Tuesday"))) == ("A kite.\n", 1)
    assert "kite" not in fleet.text_ever_pushed()
    assert MARKER not in phone.held()


# The inbox


def test_a_vaults_inbox_syncs_only_by_include(fleet):
    laptop = holding(fleet, "laptop", VAULT)
    assert fleet.paths_ever_pushed() == {MARKER}
    assert "inbox/idea.md" in warnings(laptop)


@pytest.mark.parametrize("text", ["My own.\n", note("Meeting with Ann")])
def test_a_time_in_its_name_makes_no_note_a_drop(fleet, vault, text):
    vault.write(path := "inbox/meeting-20260301-101500-with-ann.md", text)
    fleet.settle(vault)
    assert vault.read(path) == text


@pytest.mark.parametrize("role", ["primary", "child"])
def test_what_is_meant_as_a_drop_is_filed_in_a_vault(fleet, vault, role):
    phone = fleet.device("phone", role=role)
    phone.write("inbox/t.md", TOPIC_DROP)
    titles = ("a: b #1", '"Quoted" \\n', "null", "???", "路由器", "long " * 30, "[x]", "con")
    for number, title in enumerate(titles):
        phone.call("memory_inbox", title=title, content=f"Fact {number}.")
    fleet.settle(phone, vault)
    assert "likes tea" in vault.read("topics/ann.md")
    assert list(phone.files("inbox/*")) == ["inbox/idea.md"]


@pytest.mark.parametrize("include", [[], ["*.md"]])
def test_a_childs_note_in_a_vaults_inbox_is_named(fleet, vault, include):
    phone = fleet.device("phone", role="child", include=include)
    phone.write("inbox/new.md", "From the phone.\n")
    phone.sync()
    assert "inbox/new.md" in (phone.held() if include else warnings(phone))


def test_a_childs_edit_of_a_note_in_a_vaults_inbox_is_sent_like_any_other(fleet, vault):
    phone = fleet.device("phone", role="child")
    phone.append("inbox/idea.md", "With lights.\n")
    phone.run("resolve", "--send")
    fleet.settle(phone, vault)
    [filed] = vault.notes_with("With lights")
    assert "Edit to inbox/idea.md" in vault.read(filed)


def test_an_edit_follows_a_note_out_of_the_vaults_inbox(fleet, vault, desktop):
    vault.move("inbox/idea.md", "Work/idea.md")
    desktop.append("inbox/idea.md", "With lights.\n")
    fleet.settle(vault, desktop)
    assert (vault.read("inbox/idea.md"), vault.read("Work/idea.md")) == (None, "A kite.\nWith lights.\n")


def test_a_transcript_in_a_vaults_inbox_is_neither_sent_nor_found(fleet, vault):
    vault.write("inbox/2026-03-01.md", TRANSCRIPT)
    vault.sync()
    assert (vault.search("diagnosis"), "diagnosis" in fleet.text_ever_pushed()) == ([], False)


# The rest


@pytest.mark.parametrize("exclude", [[], ["Personal/"]])
def test_no_tool_shows_a_file_outside_what_syncs(fleet, exclude):
    files = VAULT | WORK | {"Personal/d.md": "Budget for a ring.\n"}
    laptop = holding(fleet, "laptop", files, include=["Work/"], exclude=exclude)
    assert laptop.call("memory", op="search", query="budget") == "Work/a.md:1: Budget for May."
    for path in ("Personal/d.md", "inbox/idea.md"):
        with pytest.raises(UsageError, match="outside what syncs"):
            laptop.call("memory", op="read", path=path)
    assert "tiles" in fleet.device("desktop").call("memory", op="read", path="Work/b.md")


def test_a_new_empty_note_is_no_loss(fleet, vault):
    for text in ("", "\n", "Words.\n"):
        for path in ("Untitled.md", "notes/Untitled.md", "inbox/Untitled.md"):
            vault.write(path, text)
        assert vault.held() == {}
        vault.sync()
        assert "Untitled.md" in fleet.paths_ever_pushed()


def test_resolve_says_which_files_it_moved_to_the_trash(vault):
    vault.write("Work/a.md", "")
    vault.move("Work/a.md", "Old/a.md")
    said = vault.run("resolve", "--restore").stdout
    assert "Brought back Work/a.md. Moved Old/a.md to the trash." in said


def back_up(device):
    device.run("backup", "create")
    return json.loads(device.run("backup", "list", "--json").stdout)[0]["id"]


@pytest.mark.parametrize("name", ["laptop", "desktop"])
def test_a_backup_covers_the_notes_wherever_they_are(fleet, vault, desktop, name):
    device = fleet.devices[name]
    before, backup = device.live(), back_up(device)
    device.write("inbox/idea.md", "Junk.\n")
    device.delete("Work/a.md")
    device.move("Home.md", "Start.md")
    device.sync()
    said = json.loads(device.run("backup", "restore", backup, "--json").stdout)
    assert (device.live(), said["lost"], said["unplaced"]) == (before, 0, [])
    assert fleet.pushed("Work/a.md")


def test_an_exact_restore_leaves_the_notes_that_the_backup_passed_over(fleet):
    laptop = holding(fleet, "laptop", VAULT)
    backup = back_up(laptop)
    laptop.configure(include=["*.md"])
    laptop.write("Later.md", "Junk.\n")
    laptop.run("backup", "restore", backup, "--exact")
    assert (laptop.read("Home.md"), laptop.read("Later.md")) == (VAULT["Home.md"], None)


def test_status_names_the_included_notes_that_cannot_sync(vault):
    own = ("backups/how to.md", "backups/20260301-101500/a.md", "inbox/archive/old.md")
    for path in (*own, "private/diary.md", ".trash/gone.md"):
        vault.write(path, "Mine.\n")
    vault.write("inbox/archive/2026-03-01.md", TRANSCRIPT)
    back_up(vault)
    [said] = (line for line in vault.status()["warnings"] if "backups/" in line)
    assert said.startswith(", ".join(sorted(own)) + " cannot sync")
    vault.configure(exclude=["backups/", "inbox/archive/"])
    assert "backups/" not in warnings(vault)


def test_a_new_backup_deletes_no_folder_of_the_persons(vault):
    vault.configure(backup={"keep": 1})
    vault.write(path := "backups/20260301-101500/a.md", "Mine.\n")
    back_up(vault)
    assert vault.read(path)
