"""Any bytes give a result or a named error, and an edit leaves the other lines' bytes alone."""

import contextlib
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.formats import conflicts, header, notebook, notes
from dsh_memsync.formats.encoding import decode, is_blank
from dsh_memsync.formats.lines import bom_of, file_lines, one_line
from dsh_memsync.formats.sections import Sections, section_body, with_new_lines
from dsh_memsync.store import inbox
from dsh_memsync.store.catalog import open_catalog
from dsh_memsync.sync.filing import plan_filing
from tests.fleet import block

PIECES = [
    *(
        "---",
        "title: a",
        "Title：b",
        "tags: [a, 'b",
        "tags:",
        "  - x",
        'k: "\\ud800"',
        "topic: ../t",
        "topic: t",
    ),
    *(
        "created: 0001-01-01T00:00+14",
        "created: 2026年13月1日",
        "type: |",
        "# H",
        "## A",
        "## a",
        "### B",
        "```",
        "~~~",
    ),
    *(
        "<!-- conflict: a -->",
        "<!-- conflict: b -->",
        "<!-- conflict: end -->",
        "## 10:15 · turn 1",
        "",
        " ",
        "|",
    ),
    *(
        "2026-10-25T02:49:12.000Z | t | c",
        "9999-12-31T23:59-14 | | ",
        "- fact",
        "\ufeff",
        "\u2028",
        "\x0c",
        "\x85",
    ),
]
words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
ends = st.sampled_from(["\n", "\n", "\r\n", "\r", ""])
lines = st.lists(st.tuples(st.sampled_from(PIECES) | words, ends).map("".join), max_size=12).map("".join)
texts = st.tuples(
    st.sampled_from(["", "\ufeff"]),
    lines | st.tuples(lines, lines).map("---\ntitle: t\n{0[0]}\n---\n{0[1]}".format),
).map("".join)
any_bytes = (
    st.binary()
    | texts.map(str.encode)
    | st.tuples(texts.map(str.encode), st.binary(max_size=3)).map(b"".join)
)


def keeps_in_order(lines, text):
    for line in lines:
        _, found, text = text.partition(line)
        if not found:
            return False
    return True


@given(any_bytes)
def test_any_bytes_are_a_note_or_a_named_problem(data):
    summary = notes.summarize("notes/a.md", data)
    if (text := decode(data)) is None:
        assert "not UTF-8" in summary.problem
    else:
        assert header.parse(text).render().encode() == data
        assert summary.title.encode()


@given(texts, st.sampled_from(["title", "tags", "new"]), words)
def test_setting_a_header_key_leaves_the_other_lines_alone(text, key, value):
    before = header.parse(text)
    after = header.parse(before.with_value(key, value).render())
    assert after.value(key) == one_line(value)
    assert after.body.endswith(before.body) or after.body.endswith(before.body.removeprefix("\n"))
    assert [f.raw for f in after.fields if f.key != key] == [f.raw for f in before.fields if f.key != key]


@given(texts, st.sampled_from(["a", "b", "both", "nobody"]))
def test_any_text_splits_into_lines_and_blocks_and_settles_or_says_why(text, keep):
    assert "".join(conflicts.split_units(text)) == text
    with contextlib.suppress(UsageError):
        body = header.parse(text).body
        plain = [unit for unit in conflicts.split_units(body) if not conflicts.arms_of(unit)]
        assert keeps_in_order(plain, conflicts.settle(text, keep))


@given(lines, lines)
def test_settling_a_block_changes_no_byte_around_it(before, after):
    before, after = (f"text\n{part.replace('<!--', '')}\n" for part in (before, after))
    assert conflicts.settle(before + block(a="one", b="two") + after, "b") == f"{before}two\n{after}"


@given(texts, words, words, st.integers(0, 20))
def test_any_line_is_a_notebook_line_and_adding_or_deleting_one_leaves_the_others_alone(
    text, content, tag, at
):
    found, before = notebook.parse(text), file_lines(text)
    assert len(found) == sum(bool(line.strip()) for line in before)
    with contextlib.suppress(UsageError):
        line = notebook.new_line(content, tag, "2026-10-25T02:49:12.000Z")
        longer = notebook.with_lines(text, [line])
        assert (longer.startswith(text), list(notebook.parse(longer).values())) == (
            True,
            [*found.values(), line],
        )
    if at < len(before):
        assert notebook.without_line(text, at + 1) == bom_of(text) + "".join(before[:at] + before[at + 1 :])


@given(texts, st.sampled_from(["A", "New"]), lines)
def test_adding_to_any_core_memory_keeps_every_line(text, name, addition):
    assert Sections(text).render() == text
    assert keeps_in_order(file_lines(text), with_new_lines(text, addition))
    with contextlib.suppress(UsageError):
        (sections := Sections(text)).append(name, section_body(name, addition))
        assert keeps_in_order(file_lines(text), sections.render())


@given(lines, lines, lines, st.booleans())
def test_replacing_or_removing_a_section_changes_no_byte_outside_it(before, inside, after, removes):
    before, after = (part.replace("`", "").replace("~", "") + "\n" for part in (before, after))
    inside = "".join(char for char in inside if char not in "`~#")
    sections = Sections(f"{before}## The one\n{inside}\n## The next\n{after}")
    with contextlib.suppress(NotFoundError):
        sections.remove("the one") if removes else sections.replace("the one", "new")
    text = sections.render()
    assert (text.startswith(before), text.endswith(f"## The next\n{after}")) == (True, True)
    assert (len(text) == len(f"{before}## The next\n{after}")) == removes


@given(any_bytes, st.sampled_from(["inbox/a.md", "inbox/2026-01-01.txt"]))
def test_any_drop_is_filed_whole_or_left_where_it_is(tmp_path, data, path):
    if not inbox.is_drop(path, data):
        assert is_blank(data) or inbox.is_dated(path)
        return
    with open_catalog(tmp_path, "empty") as catalog:
        plan = plan_filing({path: data}, [], {}.get, catalog, datetime(2026, 1, 1, tzinfo=UTC)).changes
    if decode(data) is None:
        assert plan == {}
        return
    assert (plan.pop(path), plan.pop(path.replace("inbox/", "inbox/done/"))) == (None, data)
    [(made, content)] = plan.items()
    assert (made.partition("/")[0] in ("notes", "topics"), made.count("/")) == (True, 1)
    for word in header.parse(data.decode()).body.split():
        assert word in content.decode()


@given(texts, st.none() | words, st.lists(words, max_size=2))
def test_any_text_makes_a_drop_that_keeps_it_or_a_named_error(text, title, tags):
    with contextlib.suppress(UsageError):
        title, data = inbox.compose_drop(text, title, tags, datetime(2026, 1, 1, tzinfo=UTC))
        drop = header.parse(data.decode())
        assert drop.value("title") == one_line(title)
        assert keeps_in_order(header.parse(text).body.split(), drop.body)
