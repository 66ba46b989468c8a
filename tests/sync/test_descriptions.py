"""A topic's description does not outlast the fact that it repeats."""

import os

import pytest

from tests.fleet import wait_for

ANN, OSLO = "topics/ann.md", "works in Oslo"
LONG = f"{OSLO}, " + "near the harbour and the old town, " * 3
LINK = "- [Ann](topics/ann.md)"


def as_released(fact=OSLO, description=OSLO):
    """As version 0.1.0 writes it."""
    return f"---\nname: Ann\ndescription: {description}\ntype: person\n---\n\n- {fact}\n- sings\n"


def correct_by_hand(device):
    device.write(ANN, device.read(ANN).replace(f"- {OSLO}", "- works in Berlin"))


def test_a_new_topic_is_listed_with_its_present_first_fact(laptop):
    laptop.call("memory", op="write", path=ANN, content=f"- {OSLO}")
    correct_by_hand(laptop)
    assert laptop.search("Oslo") == []
    assert laptop.call("memory", op="list").endswith("works in Berlin")


@pytest.mark.parametrize("content", ["- works in Berlin\n- sings", "- sings"])
def test_a_tool_that_corrects_or_removes_the_fact_takes_its_copy_too(laptop, content):
    laptop.write(ANN, as_released())
    assert "merged" not in laptop.call("memory", op="write", path=ANN, content=content, append=False)
    assert laptop.search("Oslo") == []


@pytest.mark.parametrize("settings", [{}, {"remote": None, "backend": "local"}, {"exclude": [ANN]}], ids=str)
@pytest.mark.parametrize(("fact", "copy"), [(OSLO, OSLO), (LONG, LONG[:80]), (LONG, LONG[:79] + "…")])
def test_the_copy_stays_until_the_fact_is_corrected_by_hand(fleet, settings, fact, copy):
    laptop = fleet.device("laptop", sync=False, **settings)
    files = {ANN: as_released(fact, copy), "MEMORY.md": f"{LINK} — {copy}\n- tea\n"}
    for path, text in files.items():
        laptop.write(path, text)
    laptop.sync()
    assert laptop.live() == files
    correct_by_hand(laptop)
    laptop.sync()
    assert "Oslo" not in str(laptop.live()) + fleet.pushed(ANN)
    assert laptop.read("MEMORY.md") == f"{LINK}\n- tea\n"


def test_history_tells_of_a_copy_whose_fact_was_corrected_earlier_and_a_written_description_stays(fleet):
    plain, written = fleet.plain_clone(), as_released(description="our contact in Oslo")
    for path, text in {ANN: as_released(), "topics/bo.md": written}.items():
        plain.write(path, text)
    plain.push()
    correct_by_hand(plain)
    plain.write("topics/bo.md", written := written.replace(OSLO, "works in Berlin"))
    plain.push()
    phone, laptop = fleet.device("phone", role="child"), fleet.device("laptop")
    fleet.settle(phone, laptop)
    assert phone.search("Oslo") == ["topics/bo"]
    assert (phone.read("topics/bo.md"), phone.held()) == (written, {})


def test_a_description_that_is_rewritten_with_the_fact_stays(laptop):
    laptop.write(ANN, as_released())
    laptop.write("MEMORY.md", f"{LINK} — {OSLO}\n")
    laptop.sync()
    laptop.write(ANN, text := as_released("works in Berlin", "once of Oslo"))
    laptop.sync()
    assert laptop.live() == {ANN: text, "MEMORY.md": f"{LINK}\n"}


def test_a_held_accident_costs_no_description(laptop):
    files = {ANN: as_released(), "MEMORY.md": f"{LINK} — {OSLO}\n"}
    for path, text in files.items():
        laptop.write(path, text)
    laptop.sync()
    laptop.write(ANN, "")
    laptop.sync()
    laptop.run("resolve", "--restore")
    assert laptop.live() == files


def test_a_topic_that_is_moved_costs_no_description_and_is_followed(laptop):
    laptop.write(ANN, as_released())
    laptop.write("MEMORY.md", core := f"{LINK} — {OSLO}\n")
    laptop.sync()
    laptop.move(ANN, moved := "topics/ann-berg.md")
    laptop.sync()
    assert laptop.live() == {moved: as_released(), "MEMORY.md": core}
    laptop.write(moved, as_released("works in Berlin"))
    laptop.sync()
    assert "Oslo" not in laptop.read(moved)


@pytest.mark.parametrize("by_hand", [True, False])
@pytest.mark.parametrize("heading", ["# {}", "{}\n==="])
def test_a_description_that_repeats_a_heading_stays(laptop, heading, by_hand):
    top = "---\ndescription: Health and doctors\n---\n"
    before, after = (heading.format(text) + "\n- Dr. Wu\n" for text in ("Health and doctors", "Health"))
    laptop.write(ANN, top + before)
    laptop.sync()
    if by_hand:
        laptop.write(ANN, top + after)
    else:
        laptop.call("memory", op="write", path=ANN, content=after, append=False)
    laptop.sync()
    assert "description: Health and doctors" in laptop.read(ANN)


def test_status_tells_of_a_description_that_a_cycle_removed(laptop):
    laptop.write(ANN, as_released())
    laptop.sync()
    correct_by_hand(laptop)
    laptop.sync()
    assert f"The description of {ANN} repeated" in laptop.run("status").stdout


def test_a_daemon_follows_an_edit_by_hand(fleet, laptop):
    laptop.configure(debounceSeconds=0.1)
    laptop.write(ANN, as_released())
    laptop.start()
    correct_by_hand(laptop)
    wait_for(lambda: "Berlin" in (text := fleet.pushed(ANN)) and "Oslo" not in text)


def test_a_look_at_unchanged_topics_writes_nothing(pair):
    laptop, _ = pair
    laptop.write("topics/ann.md", "- tea\n")
    os.utime(laptop.dir / "topics/ann.md", (1e9, 1e9))
    laptop.search("tea")  # from here on this process follows the folder
    laptop.sync()
    before = (laptop.dir / ".memsync/descriptions.json").stat().st_mtime_ns
    laptop.write("notes/new/a.md", "a new folder makes every reader look at all files\n")
    laptop.sync()
    assert (laptop.dir / ".memsync/descriptions.json").stat().st_mtime_ns == before
