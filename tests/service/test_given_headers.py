"""A header at the top of given content: none of its text is lost, and it changes no more than was asked."""

import re
from datetime import UTC, datetime

import pytest

from dsh_memsync.errors import UsageError
from dsh_memsync.formats import header
from dsh_memsync.service import editor
from dsh_memsync.store.catalog import open_catalog
from dsh_memsync.sync.filing import plan_filing
from dsh_memsync.sync.local_edits import _as_drop
from tests.fleet import note

X = "notes/x.md"
BLOCKS = [
    "---\n\nAnn moved to Oslo in May.\n\nName: Ann\n\nShe has two cats.\n\n---\nCall her.\n",
    "---\nQ: capital?\nA: Oslo\nQ: river?\nA: Akerselva\n---\nquiz\n",
    "---\n# IMPORTANT: door code\ntitle: Hand\nbring the keys\nlink: first\nlink: second\n---\nbody\n",
    "---\ntitle: Hand\ncreated: in May\nupdated:\n  - moved\nsource: radio\norigin: Ann\n---\nbody\n",
    '+++\ntitle = "Hand"\n[[stop]]\nat = "Oslo" # early\n[[stop]]\nat = "Bergen"\n+++\nbody\n',
]


def lacking(text, result):
    return set(re.findall(r"\w+", text)) - set(re.findall(r"\w+", result))


@pytest.fixture
def agent(laptop):
    return laptop.open().call


@pytest.mark.parametrize("text", BLOCKS)
def test_no_way_of_saving_loses_a_word_of_a_leading_block(laptop, text):
    for name in "abc":
        laptop.write(f"notes/{name}.md", note("Old"))
    laptop.call("memory_update", id="a", content=text)
    laptop.call("memory_update", id="b", content=text, append=True)
    form = editor._with_form(
        "notes/c.md", note("Old"), editor.Form("Old", (), text, "", "", "", ()), datetime.now(UTC)
    )
    laptop.call("memory", op="write", path="topics/t.md", content=text)
    laptop.call("memory_inbox", title="Drop", content=text)
    paths = ["notes/a.md", "notes/b.md", f"notes/{laptop.save('New', text)}.md", "topics/t.md"]
    results = [*map(laptop.read, (*paths, *laptop.files("inbox/*.md"))), form, _as_drop(X, "", text).decode()]
    assert [lacking(text, result) for result in results] == [set()] * 7


@pytest.mark.parametrize("text", BLOCKS)
def test_filing_loses_no_word_of_a_leading_block_and_files_it_once(tmp_path, text):
    drops = {f"inbox/phone-20260101-10000{second}-hand.md": text.encode() for second in "12"}
    with open_catalog(tmp_path, "empty") as catalog:
        plan = plan_filing(drops, [], {}.get, catalog, datetime(2026, 1, 1, tzinfo=UTC))
    filed = [data.decode() for path, data in plan.changes.items() if path.startswith("notes/")]
    assert [lacking(text, one) for one in filed] == [set()]


def test_lines_that_fit_no_header_replace_no_body_and_displace_no_heading(laptop):
    laptop.write(X, "# Garden\n\nroses\n")
    laptop.call("memory_update", id="x", content="---\nQ: one\nQ: two\n---\n")
    assert laptop.read(X) == "# Garden\n\nroses\nQ: one\nQ: two\n"
    laptop.call("memory_update", id="x", content="---\nQ: one\nQ: two\n---\n# Yard\n\ntulips")
    assert laptop.read(X) == "# Yard\n\nQ: one\nQ: two\n\ntulips\n"


@pytest.mark.parametrize("append", [True, False])
def test_a_note_keeps_its_id_and_creation_and_an_append_only_adds_keys(laptop, agent, append):
    laptop.write(X, "---\nid: x\ntitle: Mine\ncreated: 2020-01-01\nupdated: 2020-01-01\n---\ntext\n")
    agent("memory_read", id="x")
    other = "---\nid: y\ntitle: Other\ncreated: 2024-01-01\nupdated: 2024-01-01\nmood: calm\n---\nmore\n"
    agent("memory_update", id="x", content=other, append=append)
    saved = header.parse(laptop.read(X))
    assert [saved.value(key) for key in ("id", "created", "mood")] == ["x", "2020-01-01", "calm"]
    expected = ("Mine", "text\ntitle: Other\n\nmore\n") if append else ("Other", "more\n")
    assert (saved.value("title"), saved.body) == expected


def test_a_mapping_keeps_the_keys_that_the_caller_has_not_seen(laptop):
    text = "---\nname: a\nmetadata:\n    type: user\n    origin: s1\n---\ntext\n"
    laptop.write(X, text)
    laptop.call("memory_update", id="x", content="---\nname: a\nmetadata:\n  type: project\n---\ntext\n")
    assert laptop.read(X) == text.replace("user", "project")


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("---\ntitle: A\nstatus: open\n---\ntext\n", "status: open\n"),
        ("---\nname: a\nmetadata:\n  type: user\n  origin: s1\n---\ntext\n", "  origin: s1\n"),
        ("---\n# why\ntitle: A\nstray\nlink: a\nlink: b\n---\ntext\n", "link: b\n"),
        ('+++\ntitle = "A"\n[[a]]\nn = 1\n[[a]]\nn = 2\n+++\ntext\n', "[[a]]\nn = 1\n"),
    ],
)
def test_a_note_that_is_read_and_sent_back_without_a_key_loses_it(laptop, agent, text, gone):
    laptop.write(X, text)
    agent("memory_update", id="x", content=agent("memory_read", id="x").replace(gone, ""))
    assert laptop.read(X) == text.replace(gone, "")


def test_a_header_of_only_the_changed_keys_removes_none(laptop, agent):
    laptop.write(X, "---\ntitle: A\nstatus: open\n---\ntext\n")
    agent("memory_read", id="x")
    agent("memory_update", id="x", content="---\nstatus: done\n---\ntext\n")
    assert laptop.read(X) == "---\ntitle: A\nstatus: done\n---\ntext\n"


@pytest.mark.parametrize("line", ["related: [x, divorce]", "supersedes: divorce", "superseded_by: divorce"])
def test_a_header_cannot_link_a_synced_note_to_a_local_one(laptop, line):
    laptop.configure(exclude=["notes/divorce.md"])
    laptop.write("notes/divorce.md", "mine\n")
    laptop.write(X, note("X"))
    content = f"---\n{line}\n---\nbody"
    for tool in ("memory_write", "memory_inbox"):
        assert "Left out the link to [divorce]" in laptop.call(tool, title="New", content=content)
    assert "Left out the link to [divorce]" in laptop.call("memory_update", id="x", content=content)
    assert [path for path in laptop.files("*/*.md") if "divorce" in laptop.read(path)] == []


@pytest.mark.parametrize(
    "text",
    [
        "---\nupdated: 2020-01-01\n---\n\n- [ ] one\n- [ ] \n",
        "---\nupdated: 2020-01-01\n---\n\n\none\n\n\n",
        "---\n---\none\n",
        "---\n{title: A,   mood: calm}\n---\none",
    ],
)
def test_a_note_that_is_sent_back_unchanged_stays_as_it_is(laptop, text):
    laptop.write(X, text)
    laptop.run("update", "x", "--content", "-", stdin=laptop.run("read", "x").stdout.encode())
    assert laptop.read(X) == text


def test_the_last_line_keeps_its_trailing_space(laptop):
    laptop.write(X, "- [ ] one\n- [ ] \n")
    laptop.run("update", "x", "--content", "-", stdin=b"- [x] one\n- [ ] \n")
    assert laptop.read(X) == "- [x] one\n- [ ] \n"


@pytest.mark.parametrize("text", ["# Old\n\ntext\n", "\ufeff\r\ntext\r\n"])
def test_a_note_that_is_superseded_and_restored_has_no_empty_header(laptop, text):
    laptop.write(X, text.encode())
    laptop.save("New", supersedes="x")
    laptop.call("memory_forget", id="x", mode="restore")
    assert (laptop.dir / X).read_bytes() == text.encode()


@pytest.mark.parametrize("first", ["title:: Old\n", ""])
def test_a_logseq_page_takes_its_title_and_tags_as_properties(laptop, first):
    laptop.write(X, f"type:: book\n{first}\n- text\n")
    laptop.call("memory_update", id="x", title="New", tags=["a"])
    assert laptop.read(X) == "type:: book\ntitle:: New\ntags:: a\n\n- text\n"


def test_json_front_matter_is_not_buried_under_a_header(laptop):
    laptop.write(X, text := '{\n  "title": "Old"\n}\n\ntext\n')
    with pytest.raises(UsageError, match="JSON"):
        laptop.call("memory_update", id="x", title="New")
    laptop.call("memory_update", id="x", content="more", append=True)
    assert laptop.read(X) == text + "more\n"
