"""What a write says of the notes and the lines that are there already."""

import pytest

from dsh_memsync.formats import header
from dsh_memsync.service.hints import Correction
from tests.fleet import ids_in, note

PORT = "The staging database runs on port 5433."


def named(device, tool="memory_write", **arguments):
    return ids_in(device.call(tool, **arguments))[1:]


@pytest.mark.parametrize("tool", ["memory_write", "memory_inbox"])
def test_a_write_names_its_projects_and_the_general_note_with_that_title(laptop, tool):
    saved = {name: laptop.save("Packages", "Uses Yarn", project=name) for name in ("", "Shop", "blog")}
    found = named(laptop, tool, title="packages", content="We went over to Bun in May", project="shop")
    assert sorted(found) == sorted([saved[""], saved["Shop"]])


def test_another_projects_note_is_no_duplicate(laptop):
    saved = laptop.save("DB", PORT, project="shop")
    assert named(laptop, title="Staging", content=PORT, project="shop") == [saved]
    assert named(laptop, title="DB", content=PORT, project="blog") == []
    assert named(laptop, title="DB", content=PORT) == []


def test_keywords_do_not_hide_a_duplicate(laptop):
    saved = laptop.save("DB", PORT, keywords=[f"word{number}" for number in range(30)])
    assert named(laptop, title="Staging", content=PORT) == [saved]


OSLO = ("Ann", "Ann works in Oslo. She likes tea."), ("Ann", "Ann works in Berlin. She likes tea.")
YARN = ("Packages", "The web app uses Yarn for packages."), ("Packages", "Switched from Yarn to Bun.")
BEIJING = ("住址", "用户住在北京朝阳区。"), ("住址", "用户已经搬到上海。")


@pytest.mark.parametrize(
    ("change", "outdated", "others"),
    [
        (OSLO, ["- works in Oslo", "- Office: Oslo"], ["- Ann likes tea", "- moved from Oslo to Berlin", ""]),
        (YARN, ["- Uses Yarn", "- Package manager: Yarn"], ["- Uses Bun, not Yarn", "- Uses vim", "## User"]),
        (BEIJING, ["- 住在北京", "- 家在北京朝阳区"], ["- 从北京搬到上海", "- 用户喜欢喝茶"]),
    ],
)
def test_a_line_is_outdated_if_it_says_the_old_thing_and_not_the_new(change, outdated, others):
    correction = Correction.between(*(header.parse(note(*one)) for one in change))
    assert list(filter(correction.outdates, [*outdated, *others])) == outdated


@pytest.mark.parametrize("tool", ["memory_write", "memory_update", "memory_inbox"])
def test_superseding_names_the_lines_that_still_say_the_old_thing(laptop, tool):
    laptop.configure(coreExclude=["#home"], exclude=["topics/mine.md"])
    laptop.write("MEMORY.md", "## Family #home\n- Ann works in Oslo too\n\n## Work\n- Ann works in Oslo\n")
    laptop.write("topics/ann.md", "---\nname: Oslo\ndescription: in Oslo\n---\n- sings\n- works in Oslo\n")
    laptop.write("topics/mine.md", "- Ann is in Oslo\n")
    laptop.write("topics/other.md", "---\nproject: blog\n---\n- Ann works in Oslo\n")
    old = laptop.save("Ann", "Ann works in Oslo.")
    note = {"id": laptop.save("Draft")} if tool == "memory_update" else {"title": "Ann"}
    said = laptop.call(tool, **note, content="Ann works in Berlin.", supersedes=old)
    assert said.partition("Correct those that do:\n")[2].splitlines() == [
        "MEMORY.md:5: - Ann works in Oslo",
        "topics/ann.md:3: description: in Oslo",
        "topics/ann.md:6: - works in Oslo",
        "topics/mine.md:1: - Ann is in Oslo (stays on this device)",
    ]


def test_only_ten_outdated_lines_are_named(laptop):
    laptop.write("topics/log.md", "- works in Oslo\n" * 13)
    old = laptop.save("Ann", "works in Oslo")
    said = laptop.call("memory_write", title="Ann", content="works in Berlin", supersedes=old)
    assert said.endswith("topics/log.md:10: - works in Oslo\nThere are 3 more.")
