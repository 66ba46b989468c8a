"""A drop that supersedes a note."""

import pytest

from dsh_memsync import MemsyncError
from dsh_memsync.formats import header
from dsh_memsync.search.entries import id_of
from tests.fleet import note

OLD, ARCHIVED = "notes/ann.md", "notes/archive/ann.md"
OSLO = note("Ann", "works in Oslo\nlikes tea", project="shop")
BERLIN = "---\ntitle: Ann\nsupersedes: {}\n---\nworks in Berlin\nlikes tea\n"


@pytest.fixture
def household(fleet, family):
    family[0].write(OLD, OSLO)
    fleet.settle(*family)
    return family


def assert_superseded(device, place=ARCHIVED):
    [new], old = device.notes_with("Berlin"), header.parse(device.read(place))
    assert (old.value("superseded_by"), old.body) == (id_of(new), header.parse(OSLO).body)
    assert header.parse(device.read(new)).value("project") == "shop"
    assert device.search("works") == [id_of(new)]


def test_a_child_supersedes_through_a_drop(fleet, household):
    laptop, phone = household
    said = phone.run("drop", "--supersedes", "Ann", "works in Berlin").stdout
    assert ("It supersedes [ann]" in said, phone.read(OLD)) == (True, OSLO)
    [filed] = laptop.sync().filed
    phone.sync()
    assert_superseded(phone)
    assert (filed.startswith("inbox/"), phone.read(OLD), laptop.held()) == (True, None, {})


@pytest.mark.parametrize("settings", [{}, {"remote": None, "backend": "local"}], ids=str)
@pytest.mark.parametrize(
    ("path", "place"),
    [(OLD, "notes/archive/ann-2.md"), ("People/Ann.md", "notes/archive/_top/People/Ann.md")],
)
def test_a_typed_drop_supersedes_a_note_anywhere_and_overwrites_nothing(fleet, settings, path, place):
    laptop = fleet.device("laptop", sync=False, include=["*.md"], **settings)
    laptop.write(path, OSLO)
    laptop.write(ARCHIVED, "another\n")
    laptop.write("ann.md", "a namesake\n")
    laptop.write(".memsync-no-vault", "")
    laptop.write("inbox/pc-20270101-080000-new.md", BERLIN.format(id_of(path)))
    laptop.sync()
    assert_superseded(laptop, place)
    assert (laptop.read(path), laptop.read(ARCHIVED)) == (None, "another\n")


def test_a_filing_that_was_cut_short_is_finished(fleet):
    laptop = fleet.device("laptop", remote=None, backend="local")
    for _ in range(2):  # a kill before the deletions leaves both
        laptop.write(OLD, OSLO)
        laptop.write("inbox/new.md", BERLIN.format("ann"))
        laptop.sync()
    assert_superseded(laptop)
    assert len(laptop.files("notes/**/*")) == 2


def test_a_drop_with_a_new_notes_own_text_can_still_supersede_it(laptop):
    old = laptop.save("Ann", "works in Berlin")
    laptop.call("memory_inbox", title="Ann", content="works in Berlin", supersedes=old)
    laptop.sync()
    assert [len(laptop.files(f"notes/{top}*.md")) for top in ("", "archive/")] == [1, 1]


@pytest.mark.parametrize("named", ["gone", "MEMORY.md", "topics/bo", "skills/a.md", "../x", "private/diary"])
def test_a_drop_that_names_no_note_is_filed_and_status_says_so(laptop, named):
    files = dict.fromkeys(("MEMORY.md", "topics/bo.md", "skills/a.md", "private/diary.md"), "- text\n")
    for path, text in (files | {"inbox/new.md": BERLIN.format(named)}).items():
        laptop.write(path, text)
    laptop.sync()
    assert (files.items() <= laptop.live().items(), len(laptop.files("notes/**/*"))) == (True, 1)
    assert "inbox/new.md is filed, but supersedes nothing" in laptop.run("status").stdout


def test_a_drop_cannot_name_a_local_note(household):
    phone = household[1]
    phone.configure(exclude=["notes/diagnosis.md"])
    phone.write("notes/diagnosis.md", "private\n")
    with pytest.raises(MemsyncError, match="stays on this device"):
        phone.call("memory_inbox", title="Health", content="fine", supersedes="diagnosis")
    assert phone.files("inbox/*") == {}


def test_a_note_that_the_primary_keeps_local_is_left_alone(fleet, household):
    laptop, phone = household
    laptop.configure(exclude=[OLD])
    laptop.write(OLD, mine := OSLO + "my diagnosis\n")
    phone.run("drop", "--supersedes", "ann", "works in Berlin")
    laptop.sync()
    assert (laptop.read(OLD), laptop.read(ARCHIVED), len(laptop.notes_with("Berlin"))) == (mine, None, 1)
    assert "diagnosis" not in fleet.text_ever_pushed()
    assert "supersedes nothing" in laptop.run("status").stdout


def test_a_local_drop_leaves_no_trace_in_a_note_that_syncs(fleet):
    laptop = fleet.device("laptop", remote=None, backend="local", exclude=["*diagnosis*"])
    laptop.write(OLD, OSLO)
    laptop.call("memory_inbox", title="Diagnosis", content="text", supersedes="ann")
    laptop.sync()
    assert (laptop.read(OLD), "supersedes nothing" in laptop.run("status").stdout) == (OSLO, True)


@pytest.mark.parametrize("by_id", [False, True])
def test_undo_brings_the_superseded_note_back(household, by_id):
    laptop, phone = household
    phone.write("inbox/new.md", BERLIN.format("ann"))
    phone.sync()
    laptop.sync()
    assert_superseded(laptop)
    laptop.run("undo", *([laptop.head] if by_id else ["--since", "1h", "--device", "phone"]))
    assert laptop.files("notes/**/*") == {OLD: OSLO, "notes/x.md": "one\ntwo\nthree\n"}


def test_undoing_another_drop_of_the_same_filing_leaves_the_archived_note_whole(fleet, household):
    laptop, phone = household
    tablet = fleet.device("tablet", role="child")
    phone.run("drop", "--supersedes", "ann", "works in Berlin")
    tablet.run("drop", "works in Oslo")
    laptop.sync()
    laptop.run("undo", "--since", "1h", "--device", "tablet")
    assert_superseded(laptop)


@pytest.mark.parametrize(
    "drop", [{"content": "works in Berlin", "supersedes": "ann"}, {"content": BERLIN.format("ann")}]
)
def test_a_note_that_changed_after_the_drop_was_made_stays(household, drop):
    laptop, phone = household
    phone.call("memory_inbox", title="Ann", **drop)
    phone.sync()
    laptop.append(OLD, line := "allergic to penicillin\n")
    laptop.sync()
    [new] = laptop.notes_with("Berlin")
    assert (laptop.read(OLD), laptop.read(ARCHIVED)) == (OSLO + line, None)
    assert "[ann] has changed since" in laptop.run("status").stdout
    assert "supersedes_text" not in laptop.read(new)


def test_a_note_that_gained_a_line_after_the_drops_writer_read_it_stays(laptop):
    laptop.write(OLD, OSLO)
    agent = laptop.open().call
    agent("memory_read", id="ann")
    laptop.append(OLD, line := "allergic to penicillin\n")
    agent("memory_inbox", title="Ann", content="works in Berlin", supersedes="ann")
    laptop.sync()
    assert laptop.read(OLD) == OSLO + line


def test_a_late_drop_does_not_override_a_newer_correction(household):
    laptop, phone = household
    phone.call("memory_inbox", title="Ann", content="works in Berlin", supersedes="ann")
    paris = laptop.save("Ann now", "works in Paris", supersedes="ann")
    phone.sync()
    laptop.sync()
    [berlin] = laptop.notes_with("Berlin")
    made = [header.parse(laptop.read(path)).value("created") for path in (berlin, f"notes/{paris}.md")]
    assert (header.parse(laptop.read(ARCHIVED)).value("superseded_by"), made) == (paris, sorted(made))
    assert f"[{paris}] and [{id_of(berlin)}] both supersede [ann]" in laptop.run("status").stdout


def test_a_tool_keeps_a_notes_first_successor_and_names_it(laptop):
    laptop.write(OLD, OSLO)
    berlin = laptop.save("Moved", "works in Berlin", supersedes="ann")
    said = laptop.call("memory_write", title="Now", content="works in Paris", supersedes="ann")
    assert header.parse(laptop.read(ARCHIVED)).value("superseded_by") == berlin
    assert f"[{berlin}] and [" in said


def test_a_childs_correction_of_its_own_unfiled_drop_is_saved(family):
    _, phone = family
    phone.call("memory_inbox", title="Parking", content="Spot B12")
    assert "not filed yet" in phone.call(
        "memory_inbox", title="Moved", content="Spot C7", supersedes="Parking"
    )
    assert len(phone.search("spot")) == 2
