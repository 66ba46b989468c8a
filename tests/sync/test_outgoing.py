import contextlib
import os

import pytest

from dsh_memsync.errors import BusyError
from dsh_memsync.failures import RefusedPushError
from tests.fleet import KEY, git, note, turns

DIARY = "- I saw the doctor about my heart\n"


def offline(device, *steps):
    """Each step is committed, and none pushed."""
    for step in steps:
        step()
        device.commit()


@pytest.mark.parametrize(
    ("path", "rule"),
    [("notes/journal.md", ".gitignore"), ("notes/journal.md", ".git/info/exclude"), ("README.md", None)],
)
@pytest.mark.parametrize("role", ["primary", "child"])
def test_an_incoming_file_does_not_take_in_a_local_one_of_its_name(fleet, pair, path, rule, role):
    laptop, _ = pair
    laptop.configure(role=role)
    if rule:
        laptop.append(rule, f"{path}\n")
    laptop.write(path, DIARY)
    plain = fleet.plain_clone()
    for text in ("- theirs\n", "- theirs\n- more\n"):
        plain.write(path, text)
        plain.push()
        fleet.settle(laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert laptop.read(path) == DIARY
    assert path in str(laptop.status())


def test_the_incoming_file_arrives_once_the_local_one_is_renamed(fleet, pair):
    laptop, _ = pair
    laptop.write("README.md", DIARY)
    plain = fleet.plain_clone()
    plain.write("README.md", "theirs\n")
    plain.push()
    laptop.sync()
    assert "Rename it" in laptop.held()["README.md"]
    laptop.move("README.md", "mine.md")
    laptop.sync()
    assert (laptop.read("README.md"), laptop.held()) == ("theirs\n", {})


def test_an_old_copy_of_a_tracked_file_gives_way(fleet):
    plain = fleet.plain_clone()
    for text in ("first\n", "second\n"):
        plain.write("README.md", text)
        plain.push()
    laptop = fleet.device("laptop", sync=False)
    laptop.write("README.md", "first\n")
    laptop.sync()
    assert laptop.read("README.md") == "second\n"


def test_an_incoming_file_does_not_open_up_a_nested_repository(fleet, pair):
    laptop, desktop = pair
    laptop.write("skills/s/customers.csv", DIARY)
    git(laptop.dir / "skills/s", "init")
    desktop.write("skills/s/SKILL.md", "skill\n")
    fleet.settle(desktop, laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert desktop.read("skills/s/SKILL.md") == "skill\n"


def test_an_edit_is_not_merged_with_an_excluded_copy_in_the_archive(fleet, pair):
    laptop, desktop = pair
    laptop.configure(exclude=["notes/archive/"])
    laptop.write("notes/archive/x.md", DIARY)
    desktop.append("notes/x.md", "- theirs\n")
    desktop.sync()
    laptop.configure(gitBin=laptop.git_that_first_runs("fetch", f"echo '- ours' >> {laptop.dir}/notes/x.md"))
    fleet.settle(laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert {"- ours", "- theirs"} <= set(fleet.pushed("notes/x.md").splitlines())
    assert laptop.read("notes/archive/x.md") == DIARY


WAYS_OUT = {
    "private": lambda device: device.move("notes/diary.md", "private/diary.md"),
    "outside": lambda device: device.move("notes/diary.md", "diary.md"),
    "away": lambda device: (device.dir / "notes/diary.md").rename(device.home / "diary.md"),
    "ignored": lambda device: device.write(".gitignore", "diary.md\n"),
    "excluded": lambda device: device.configure(exclude=["diary.md"]),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_file_that_became_local_before_it_was_pushed_is_not_in_history(fleet, pair, way):
    laptop, _ = pair
    offline(
        laptop,
        lambda: laptop.save("Before"),
        lambda: laptop.write("notes/diary.md", DIARY),
        lambda: laptop.save("After"),
        lambda: WAYS_OUT[way](laptop),
    )
    laptop.sync()
    assert "doctor" not in fleet.text_ever_pushed()
    assert "diary" not in fleet.text_ever_pushed()
    assert DIARY in laptop.files().values()
    assert bool(laptop.trashed()) == (way == "away")
    assert [line.count("memory_write") for line in fleet.git("log", "-2", "--format=%s").split("\n")] == [
        1,
        1,
    ]
    assert laptop.status()["state"] == "synced"


@pytest.mark.parametrize(
    "pasted",
    [
        "# Health\r\n- I saw the doctor about my heart\r\n",
        "1. I saw the doctor about my heart.",
        "Monday: I saw the Doctor about my heart, at last",
        DIARY.encode("utf-16"),
    ],
)
def test_a_line_that_was_cut_into_a_private_file_is_not_in_history(fleet, pair, pasted):
    laptop, _ = pair
    before = laptop.read("notes/x.md")
    offline(laptop, lambda: laptop.append("notes/x.md", DIARY + "- buy milk\n"))
    laptop.write("private/health.md", pasted)
    laptop.write("notes/x.md", before + "- buy milk\n")
    laptop.sync()
    assert "doctor" not in fleet.text_ever_pushed()
    assert fleet.pushed("notes/x.md").endswith("- buy milk")


@pytest.mark.parametrize("way", ["ignored", "excluded"])
def test_a_file_that_became_local_is_not_pushed_under_its_earlier_name(fleet, pair, way):
    laptop, _ = pair
    offline(
        laptop,
        lambda: laptop.write("notes/untitled.md", DIARY),
        lambda: laptop.move("notes/untitled.md", "notes/diary.md"),
    )
    WAYS_OUT[way](laptop)
    fleet.settle(laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert laptop.read("notes/diary.md") == DIARY


@pytest.mark.parametrize("way", WAYS_OUT)
def test_the_drop_and_the_index_entry_of_a_withdrawn_note_are_not_pushed(fleet, way):
    laptop = fleet.device("laptop", remote=None, trackIndex=True)
    laptop.write("inbox/a.md", DIARY)
    laptop.write("inbox/b.md", "- buy milk\n")
    laptop.sync()
    laptop.move(*laptop.notes_with("doctor"), "notes/diary.md")
    laptop.sync()
    WAYS_OUT[way](laptop)
    laptop.sync()
    laptop.configure(remote=str(fleet.remote))
    fleet.settle(laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert "diary" not in fleet.text_ever_pushed()
    assert fleet.pushed("inbox/done/b.md") == "- buy milk"
    assert "-b" in fleet.pushed("index.json")


@pytest.mark.parametrize("change", ["moved", "exclude: [diary.md]", "readOnly: true"])
def test_what_becomes_local_while_the_remote_is_slow_is_not_pushed(fleet, pair, change):
    laptop, desktop = pair
    desktop.save("Other")
    desktop.sync()
    laptop.write("notes/diary.md", DIARY)
    script = f"echo '{change}' >> {laptop.source.file}"
    if change == "moved":
        script = f"mv {laptop.dir}/notes/diary.md {laptop.dir}/diary.md"
    is_told = f"until [ -e {laptop.dir}/.memsync/waiting.json ]; do sleep 0.1; done"
    laptop.configure(gitBin=laptop.git_that_first_runs("fetch", f"{script}; {is_told}"))
    with contextlib.nullcontext() if change == "moved" else pytest.raises(BusyError, match="changed"):
        laptop.sync()
    assert "doctor" not in fleet.text_ever_pushed()


def test_a_whole_folder_that_was_moved_to_private_is_not_pushed_while_its_loss_is_held(fleet, pair):
    laptop, _ = pair
    for day in range(12):
        laptop.write(f"notes/diary/{day}.md", f"{DIARY[:-1]} on day {day}\n")
    laptop.write("notes/diary/scan.png", b"\x89PNG\0doctor")
    laptop.commit()
    laptop.move("notes/diary", "private/diary")
    laptop.sync()
    assert "doctor" not in fleet.text_ever_pushed()
    assert (laptop.held(), len(laptop.files("private/**/*"))) == ({}, 13)


@pytest.mark.parametrize("decision", ["--restore", "--delete"])
def test_a_folder_that_was_dragged_away_before_any_push_waits_for_the_decision(fleet, pair, decision):
    laptop, desktop = pair
    days = {f"notes/diary/{day}.md": f"{DIARY[:-1]} on day {day}\n" for day in range(4)}
    for path, text in days.items():
        laptop.write(path, text)
    offline(laptop, lambda: laptop.save("Beside"))
    (laptop.dir / "notes/diary").rename(laptop.home / "diary")
    fleet.settle(laptop, desktop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert desktop.notes_with("Beside")
    assert laptop.held().keys() == days.keys()

    laptop.run("resolve", decision)
    fleet.settle(laptop, desktop)
    assert laptop.held() == {}
    assert desktop.files("notes/diary/*") == (days if decision == "--restore" else {})
    assert ("doctor" in fleet.text_ever_pushed()) == (decision == "--restore")


def test_a_short_note_that_was_deleted_before_any_push_is_not_sent_for_its_common_header(fleet, pair):
    laptop, _ = pair
    offline(
        laptop,
        lambda: laptop.write("notes/a.md", note("A", "- milk")),
        lambda: laptop.write("notes/b.md", note("B", "- doctor")),
        lambda: laptop.delete("notes/b.md"),
    )
    laptop.sync()
    assert "doctor" not in fleet.text_ever_pushed()
    assert "doctor" in str(laptop.trashed())


@pytest.mark.parametrize("rules", [None, "*.png\n"])
def test_an_ignore_rule_that_another_device_drops_publishes_nothing_here(fleet, pair, rules):
    laptop, desktop = pair
    laptop.write(ignore := "notes/diary/.gitignore", "*.md\n")
    laptop.write("notes/diary/monday.md", DIARY)
    fleet.settle(laptop, desktop)
    desktop.write(ignore, rules) if rules else desktop.delete(ignore)
    desktop.save("Beside")
    fleet.settle(desktop, laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert "notes/diary/monday.md" in laptop.held()[ignore]
    assert laptop.notes_with("Beside")

    laptop.configure(exclude=["monday.md"])
    fleet.settle(laptop)
    assert (laptop.held(), laptop.read(ignore)) == ({}, rules)
    assert "doctor" not in fleet.text_ever_pushed()


def test_a_childs_own_ignore_file_is_neither_held_nor_sent(fleet, family):
    _, phone = family
    phone.write("notes/diary/.gitignore", "*.md\n")
    phone.write("notes/diary/monday.md", DIARY)
    for _ in range(2):
        phone.run("resolve", "--send")
    assert "doctor" not in fleet.text_ever_pushed()
    assert (phone.held(), phone.read("notes/diary/.gitignore")) == ({}, "*.md\n")


@pytest.mark.parametrize("is_committed", [True, False])
def test_mending_an_accident_brings_back_no_note_that_was_moved_to_private(fleet, pair, is_committed):
    laptop, _ = pair
    for n in range(10):
        laptop.write(f"notes/{n}.md", f"- the note with number{n}\n")
    laptop.sync()
    offline(laptop, lambda: laptop.write("notes/diary.md", DIARY))
    WAYS_OUT["private"](laptop)
    if is_committed:
        laptop.commit()
    for n in range(10):
        laptop.delete(f"notes/{n}.md")
    laptop.commit()
    laptop.run("resolve", "--restore")
    assert "doctor" not in fleet.text_ever_pushed()
    assert (len(laptop.notes_with("number")), laptop.held()) == (10, {})


def test_ordinary_offline_work_keeps_its_commits(fleet, pair):
    laptop, _ = pair
    laptop.write("private/other.md", "- unrelated\n")
    offline(
        laptop,
        lambda: laptop.write("notes/a.md", "- a first wording\n- and a line that stays as it is\n"),
        lambda: laptop.write("notes/a.md", "- another wording\n- and a line that stays as it is\n"),
        lambda: laptop.move("notes/a.md", "notes/b.md"),
    )
    head = laptop.head
    laptop.sync()
    assert fleet.git("rev-parse", "HEAD") == head


def test_files_that_only_a_withdrawn_include_brought_in_are_not_pushed(fleet, pair):
    laptop, _ = pair
    laptop.configure(include=["*.md"])
    laptop.write("journal/a.md", DIARY)
    laptop.write("recipes/a.md", "soup\n")
    laptop.commit()
    laptop.configure(include=["recipes/"])
    fleet.settle(laptop)
    assert fleet.paths_ever_pushed() == {"notes/x.md", "recipes/a.md", ".memsync-vault"}


@pytest.mark.parametrize("how", ["ignored", "untracked", "committed"])
def test_a_tracked_file_that_is_ignored_stops_syncing_and_stays_elsewhere(fleet, pair, how):
    laptop, desktop = pair
    before = laptop.read("notes/x.md")
    laptop.write(".gitignore", "notes/x.md\n")
    if how != "ignored":
        laptop.git("rm", "--cached", "notes/x.md")
    if how == "committed":
        laptop.git("commit", "-m", "untrack")
    laptop.append("notes/x.md", DIARY)
    fleet.settle(laptop, desktop)
    assert desktop.read("notes/x.md") == before
    desktop.append("notes/x.md", "- theirs\n")
    fleet.settle(desktop, laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert laptop.read("notes/x.md") == before + DIARY
    assert any("notes/x.md is ignored" in warning for warning in laptop.status()["warnings"])

    laptop.delete(".gitignore")
    fleet.settle(laptop, desktop)
    assert DIARY in desktop.read("notes/x.md")
    assert "- theirs" in laptop.read("notes/x.md")


def test_a_secret_amended_into_one_of_our_commits_is_held(fleet, pair):
    laptop, _ = pair
    offline(laptop, lambda: laptop.append("notes/x.md", "- fine\n"))
    laptop.append("notes/x.md", f"- {KEY}\n")
    laptop.git("commit", "-a", "--amend", "--no-edit")
    laptop.sync()
    assert KEY not in fleet.text_ever_pushed()
    assert "notes/x.md" in laptop.held()


def test_a_transcript_that_was_cut_down_to_one_message_is_not_pushed_by_plain_git(fleet, pair):
    laptop, _ = pair
    laptop.write(path := "inbox/2026-01-01.md", turns("I saw the doctor about my heart"))
    laptop.commit()
    laptop.write(path, "I saw the doctor about my heart\n")
    laptop.git("add", "--force", path)
    laptop.git("commit", "-m", "by hand")
    fleet.settle(laptop)
    assert "doctor" not in fleet.text_ever_pushed()
    assert "doctor" in laptop.read(path)


def test_a_secret_in_a_commit_message_is_not_pushed(fleet, pair):
    laptop, _ = pair
    laptop.append("notes/x.md", "- fine\n")
    laptop.git("commit", "-a", "-m", f"new key is {KEY}")
    laptop.sync()
    assert KEY not in fleet.text_ever_pushed()
    assert fleet.pushed("notes/x.md").endswith("- fine")


def refuse(fleet, test):
    """A hook that turns down each push whose new objects pass the shell's `test`."""
    hook = fleet.remote / "hooks" / "pre-receive"
    objects = "git rev-list --objects --no-object-names $new --not --all | git cat-file --batch"
    hook.write_text(f"#!/bin/sh\nread old new ref\nif {objects} | {test}; then echo not here; exit 1; fi\n")
    hook.chmod(0o755)
    return hook


def test_a_refused_file_that_is_gone_blocks_nothing(fleet, pair):
    laptop, _ = pair
    refuse(fleet, "grep -q banned")
    offline(
        laptop,
        lambda: laptop.write("notes/a.md", "- banned\n- fine\n"),
        lambda: laptop.write("notes/a.md", "- fine\n"),
    )
    laptop.run("sync")
    assert fleet.pushed("notes/a.md") == "- fine"
    assert (laptop.head, laptop.held()) == (fleet.git("rev-parse", "HEAD"), {})


def test_refused_files_are_held_with_the_reason_and_the_rest_syncs(fleet, pair):
    laptop, desktop = pair
    hook = refuse(fleet, "grep -q banned")
    for n in range(9):
        laptop.write(f"notes/{n}.md", f"- banned {n}\n" if n in (0, 5) else f"- fine {n}\n")
    laptop.run("sync")
    assert sorted(laptop.held()) == ["notes/0.md", "notes/5.md"]
    assert "not here" in laptop.held()["notes/0.md"]
    desktop.sync()
    assert len(desktop.notes_with("fine")) == 7

    laptop.write("notes/0.md", "- mended\n")
    laptop.run("sync")
    assert (fleet.pushed("notes/0.md"), list(laptop.held())) == ("- mended", ["notes/5.md"])
    commits = fleet.git("rev-list", "--count", "HEAD")
    laptop.run("sync")
    assert fleet.git("rev-list", "--count", "HEAD") == commits
    hook.unlink()
    laptop.run("sync")
    assert fleet.pushed("notes/5.md") == "- banned 5"


def test_a_refused_file_costs_later_changes_no_commit(fleet, pair):
    laptop, _ = pair
    refuse(fleet, "grep -q banned")
    laptop.write("notes/a.md", "- banned\n")
    laptop.sync()
    laptop.save("Later")
    laptop.sync()
    assert "memory_write" in fleet.git("log", "-1", "--format=%s")
    assert list(laptop.held()) == ["notes/a.md"]


def test_a_drop_whose_filing_is_refused_is_held_and_the_others_are_filed(fleet, pair):
    laptop, _ = pair
    plain = fleet.plain_clone()
    for name in ("a", "banned", "c", "d"):
        plain.write(f"inbox/{name[0]}.md", f"the word is {name}\n")
    plain.push()
    hook = refuse(fleet, "grep -q banned")
    laptop.save("Own")
    laptop.sync()
    assert "memory_write" in fleet.git("log", "--format=%s")
    assert len(laptop.notes_with("the word is")) == 3
    assert list(laptop.held()) == ["inbox/b.md"]
    hook.unlink()
    laptop.sync()
    assert (len(laptop.notes_with("the word is")), laptop.held()) == (4, {})


def test_a_note_that_moved_into_a_refused_file_stays_on_the_remote(fleet, pair):
    laptop, _ = pair
    refuse(fleet, "grep -q banned")
    laptop.move("notes/x.md", "notes/y.md")
    laptop.append("notes/y.md", "banned\n")
    laptop.sync()
    assert fleet.pushed("notes/x.md")
    assert sorted(laptop.held()) == ["notes/x.md", "notes/y.md"]


def test_a_push_that_is_too_large_goes_in_parts(fleet, pair):
    laptop, _ = pair
    fleet.git("config", "receive.maxInputSize", "100000")
    for name, size in {"a": 60_000, "b": 60_000, "c": 60_000, "huge": 200_000}.items():
        laptop.write(f"notes/{name}.pdf", os.urandom(size))
    laptop.sync()
    assert fleet.paths_ever_pushed() == {"notes/x.md", "notes/a.pdf", "notes/b.pdf", "notes/c.pdf"}
    assert list(laptop.held()) == ["notes/huge.pdf"]


def test_a_remote_that_takes_nothing_costs_no_commit(fleet, pair):
    laptop, _ = pair
    refuse(fleet, "true")
    offline(laptop, lambda: laptop.save("One"), lambda: laptop.save("Two"))
    head = laptop.head
    with pytest.raises(RefusedPushError, match="not here"):
        laptop.sync()
    assert (laptop.head, laptop.held()) == (head, {})


def test_a_childs_refused_drop_does_not_block_its_others(fleet, family):
    _, phone = family
    refuse(fleet, "grep -q banned")
    phone.write("inbox/a.md", "banned\n")
    phone.write("inbox/b.md", "fine and longer\n")
    phone.sync()
    assert (fleet.pushed("inbox/b.md"), list(phone.held())) == ("fine and longer", ["inbox/a.md"])
