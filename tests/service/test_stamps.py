"""A "last changed" stamp is renewed only where it is one, and is no text that could be lost."""

import pytest

from dsh_memsync.curation import shorten
from dsh_memsync.formats import header
from dsh_memsync.merge import Sides
from dsh_memsync.service import replay
from dsh_memsync.sync import rewrite

STAMPS = ["modified: {}", "Updated: {}", "metadata:\n  type: user\n  modified: {}"]


def stamped(form, day, body="text\n"):
    return f"---\ntitle: A\n{form.format(f'2020-01-0{day}')}\n---\n{body}"


@pytest.mark.parametrize(
    "lines",
    [
        "updated: after the audit, ask Ann",
        "updated:\n  - 2020-01-01 moved house",
        "updated:\n  by: Ann",
        "date modified: Monday, March 3rd 2025, 4:05:06 pm",
        "date: 2025-01-01",
        "created: 2025-01-01",
    ],
)
def test_an_update_leaves_what_it_cannot_renew_and_adds_no_stamp(laptop, lines):
    laptop.write("notes/x.md", text := f"---\n{lines}\n---\ntext\n")
    laptop.call("memory_update", id="x", content="more", append=True)
    assert laptop.read("notes/x.md") == text + "more\n"


def test_a_topic_keeps_an_updated_that_is_no_date(laptop):
    laptop.write("topics/x.md", text := "---\ntype: note\nupdated: after the audit\n---\n- one\n")
    laptop.call("memory", op="write", path="topics/x.md", content="- two")
    assert laptop.read("topics/x.md") == text + "- two\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", STAMPS)
def test_an_append_to_an_uncommitted_note_leaves_no_copy_in_the_trash(laptop, form, encoding):
    laptop.write("notes/x.md", stamped(form, 1).encode(encoding))
    laptop.call("memory_update", id="x", content="more", append=True)
    assert not laptop.files(".trash/**/*")


@pytest.mark.parametrize("form", STAMPS)
def test_a_stamp_that_came_unseen_is_not_reported(laptop, form):
    agent = laptop.open().call
    laptop.write("notes/x.md", stamped(form, 1))
    agent("memory_read", id="x")
    laptop.write("notes/x.md", stamped(form, 1).replace("2020", "2990"))
    assert "merged" not in agent("memory_update", id="x", content="more", append=True)


@pytest.mark.parametrize("form", STAMPS)
def test_undo_a_rewrite_and_compaction_take_a_new_stamp_for_no_change(form):
    old, new = stamped(form, 1), stamped(form, 2)
    assert not list(replay._added_since("notes/x.md", old.encode(), new.encode(), Sides("a", "b")))
    assert rewrite._lines(old.encode()) == rewrite._lines(new.encode())
    assert shorten._keys(header.parse(old)) == shorten._keys(header.parse(new))
