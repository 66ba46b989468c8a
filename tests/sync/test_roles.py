import os
import time

from tests.fleet import note

X = "notes/x.md"


def pushed_by(fleet, device):
    log = fleet.git("log", "-m", "--no-renames", "--name-only", "--format=", f"--grep=^Device: {device}$")
    return set(log.split("\n")) - {""}


def test_a_child_pushes_its_drop_and_holds_everything_else(fleet, family):
    _, phone = family
    phone.append(X, "edited\n")
    phone.write("MEMORY.md", "mine\n")
    phone.write("inbox/done/forged.md", "text\n")
    phone.write("inbox/idea.md", "an idea\n")
    phone.sync()
    assert pushed_by(fleet, "phone") == {"inbox/idea.md"}
    assert [held["path"] for held in phone.status()["held"]] == ["MEMORY.md", "inbox/done/forged.md", X]
    assert "resolve --send" in phone.run("status", code=3).stdout
    assert phone.read(X).endswith("edited\n")


def test_a_childs_edit_becomes_a_drop_when_an_incoming_change_needs_the_file(fleet, family):
    laptop, phone = family
    phone.append(X, "from the phone\n")
    laptop.append(X, "from the laptop\n")
    fleet.settle(laptop, phone)
    assert phone.read(X) == laptop.read(X) == "one\ntwo\nthree\nfrom the laptop\n"
    assert len(phone.notes_with("from the phone")) == 1
    assert all(path.startswith("inbox/") for path in pushed_by(fleet, "phone"))
    assert phone.status()["held"] == []


def test_resolve_send_turns_held_edits_into_drops(fleet, family):
    laptop, phone = family
    laptop.write("topics/ann.md", "---\nname: Ann\n---\n\n- likes tea\n")
    fleet.settle(laptop, phone)
    phone.append("topics/ann.md", "- lives in Oslo\n")
    phone.write("notes/old.md", note("From before", "kept text"))
    phone.write("notes/photo.png", b"\x89PNG\0")
    phone.delete(X)
    phone.run("resolve", "--send")
    fleet.settle(laptop, phone)
    assert laptop.read("topics/ann.md").endswith("- likes tea\n- lives in Oslo\n")
    assert "title: From before\n" in laptop.read(laptop.notes_with("kept text")[0])
    assert phone.read(X) == "one\ntwo\nthree\n"
    assert [held["path"] for held in phone.status()["held"]] == ["notes/photo.png"]


def test_notes_from_before_a_child_joined_stay_on_it(fleet):
    laptop = fleet.device("laptop", sync=False)
    laptop.write("MEMORY.md", "- shared\n")
    laptop.sync()
    phone = fleet.device("phone", role="child", sync=False)
    phone.write("MEMORY.md", "- my own\n")
    phone.write("notes/early.md", "early\n")
    phone.git("init", "--initial-branch=master")
    phone.git("add", "-A")
    phone.git("commit", "-m", "from before")
    fleet.settle(phone, laptop)
    assert phone.read("MEMORY.md") == "- shared\n"
    assert phone.read("notes/early.md") == "early\n"
    assert len(laptop.notes_with("- my own")) == 1
    assert "notes/early.md" not in fleet.paths_ever_pushed()


def test_a_demoted_primary_keeps_its_unpushed_commits_at_home(fleet, pair):
    _, desktop = pair
    desktop.append(X, "unpushed\n")
    desktop.write("inbox/idea.md", "an idea\n")
    desktop.commit()
    desktop.configure(role="child")
    desktop.sync()
    assert pushed_by(fleet, "desktop") == {"inbox/idea.md"}
    assert desktop.read(X).endswith("unpushed\n")

    desktop.configure(role="primary")
    desktop.sync()
    assert fleet.pushed(X).endswith("unpushed")


def test_a_read_only_device_pulls_and_never_pushes(fleet, family):
    laptop, phone = family
    phone.configure(role="primary", readOnly=True)
    phone.run("drop", "stays here")
    phone.append(X, "displaced\n")
    laptop.append(X, "four\n")
    laptop.sync()
    phone.sync()
    assert fleet.git("rev-parse", "HEAD") == laptop.head
    assert phone.read(X) == laptop.read(X)
    drops = "".join(phone.files("inbox/*").values())
    assert "stays here" in drops
    assert "displaced" in drops
    assert "readOnly" in phone.run("push", code=1).stderr


def test_two_children_may_pick_the_same_name_for_a_drop(fleet, family):
    laptop, phone = family
    tablet = fleet.device("tablet", role="child")
    phone.write("inbox/idea.md", "first idea\n")
    tablet.write("inbox/idea.md", "second idea\n")
    fleet.settle(phone, tablet, laptop)
    assert [len(laptop.notes_with(text)) for text in ("first idea", "second idea", "idea\n")] == [1, 1, 2]
    assert laptop.files() == phone.files() == tablet.files()


def test_a_child_may_not_change_a_drop_that_has_been_pushed(fleet, family):
    laptop, phone = family
    phone.write("inbox/idea.md", "first\n")
    phone.sync()
    phone.append("inbox/idea.md", "second\n")
    phone.sync()
    assert fleet.pushed("inbox/idea.md") == "first"
    fleet.settle(laptop, phone)
    assert laptop.notes_with("first") == laptop.notes_with("first\nsecond\n")
    assert len(laptop.notes_with("first")) == 1


def test_a_child_warns_when_its_drops_have_waited_three_days(family):
    _, phone = family
    phone.write("inbox/idea.md", "an idea\n")
    phone.sync()
    assert phone.status()["warnings"] == []
    os.utime(phone.dir / "inbox/idea.md", (time.time() - 4 * 86400,) * 2)
    assert "idea.md for three days" in phone.status()["warnings"][0]


def test_only_a_primary_settles_a_block(family):
    assert "Only a primary" in family[1].run("resolve", X, "--keep", "both", code=1).stderr
