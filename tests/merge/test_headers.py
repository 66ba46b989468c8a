"""Two devices change one header, in the forms that other tools write."""

import time

import pytest

from dsh_memsync.formats.conflicts import has_block, settle
from tests.merge.test_rules import files, merge


def yaml(*headers):
    return [f"---\n{lines}\n---\n\n# Title\n" for lines in headers]


def toml(*headers):
    return [text.replace("---", "+++") for text in yaml(*headers)]


@pytest.mark.parametrize(
    "form",
    [
        'aliases: ["#1 fan"{}]',
        "aliases: [你好，世界{}]",
        "aliases: [Smith; John, 'quoted', 2024{}]",
        'related: ["[[A]]"{}]',
        "keywords: C# basics, x{}",
        'tags: ["#home"{}]',
    ],
)
def test_a_set_keeps_each_item_as_it_is_written(form):
    base, ours, theirs, merged = yaml(*map(form.format, ("", ", 7", ", t", ", t, 7")))
    assert merge(base, ours, theirs) == merged


def test_a_list_of_lines_keeps_each_item_as_it_is_written():
    base, ours, theirs, merged = yaml(
        *(f'aliases:\n  - "#1 fan"{more}' for more in ("", "\n  - '#2'", "\n  - t", "\n  - t\n  - '#2'"))
    )
    assert merge(base, ours, theirs) == merged


URL = "\n  - url: {0}\n    t: {0}{0}"
TABLE = "[[a]]\nn = {}"


@pytest.mark.parametrize(
    "versions",
    [
        yaml(*("related:" + "".join(map(URL.format, urls)) for urls in ("a", "ab", "ac"))),
        yaml("related: [[A]]", "related: [[A]], [[B]]", "related: [[A]], [[C]]"),
        yaml("keywords: [[A]]", "keywords: [[B]]", "keywords: [[C]]"),
        yaml("aliases: 你好，世界", "aliases: 你好，世界, a", "aliases: 你好，世界, b"),
        yaml("tags: a b", "tags: a b c", "tags: a b d"),
        yaml("updated: 2020-01-01", "updated: 2021-01-01 moved house", "updated: after the audit"),
        yaml("link: a\nlink: b", "link: b", "link: a\nlink: c"),
        yaml("a: 1", "{a: 2}", "a: 1\nb: 2"),
        toml(*("\n".join(map(TABLE.format, ns)) for ns in ("12", "2", ("1", "2\nk = 3")))),
        toml(*("\n".join(map(TABLE.format, ns)) for ns in ("12", "2", ("1", "2\n[a.b]\nk = 3")))),
        [*toml('title = "A"'), *yaml("title: A"), *toml('title = "A"\ndraft = true')],
        [*toml('title = "A"'), *toml('title = "A"\ndraft = true'), *yaml("title: A")],
    ],
)
def test_what_has_no_one_merge_is_a_conflict_that_settles_to_either_side(versions):
    base, ours, theirs = versions
    merged = merge(base, ours, theirs)
    assert has_block(merged)
    assert (settle(merged, "phone"), settle(merged, "laptop")) == (ours, theirs)
    assert settle(merged, "both").endswith(theirs[-13:])


def test_a_converted_header_stays_when_the_other_side_changed_the_body_and_the_stamp():
    (base, theirs), [ours] = toml("lastmod = 2020-01-01", "lastmod = 2020-01-02"), yaml("lastmod: 2020-01-01")
    assert merge(base, ours, theirs + "more\n") == ours + "more\n"


def test_a_key_that_is_added_takes_the_indent_of_the_others():
    base, indented, added = yaml("a: 1", "  a: 1", "a: 1\nc:\n  - 3")
    assert [merge(base, added, indented), merge(base, indented, added)] == yaml(
        "  a: 1\n  c:\n    - 3", "a: 1\nc:\n  - 3"
    )
    base, indented, added, merged = yaml(
        "m:\n  a: 1", "m:\n    a: 1", "m:\n  a: 1\n  c: 3", "m:\n    a: 1\n    c: 3"
    )
    assert merge(base, added, indented) == merged


def test_keeping_both_values_leaves_the_second_as_a_comment():
    merged = merge(None, *yaml("created: 2020-01-01", "created: 2021-01-01"))
    assert [settle(merged, "both")] == yaml("created: 2021-01-01\n# created: 2020-01-01")


@pytest.mark.parametrize("form", ["2025030{}1200", "{} Mar 25", '"[[2025-03-0{}]]"', "[[2025-03-0{}]]"])
def test_the_later_stamp_wins_in_any_spelling(form):
    base, early, late = yaml(*(f"modified: {form.format(day)}" for day in "345"))
    assert merge(base, early, late) == merge(base, late, early) == late


@pytest.mark.parametrize("form", ["0{}/03/2025 4:05 pm", "{}. März 2025", "2025年3月{}日 12时", "v{}"])
def test_a_stamp_that_cannot_be_ordered_is_no_conflict(form):
    base, ours, theirs = yaml(*(f"modified: {form.format(day)}" for day in "345"))
    assert merge(base, ours, theirs) == theirs


def test_thousands_of_comments_merge_quickly():
    comments = "".join(f"\n# c{number}" for number in range(4000))
    start = time.process_time()
    merged = merge(*yaml(f"a: 1{comments}", f"a: 1\n# ours{comments}", f"a: 2{comments}"))
    assert time.process_time() - start < 1.5
    assert [merged] == yaml(f"a: 2{comments}\n# ours")


def test_an_edit_follows_a_note_that_was_archived_from_outside_notes():
    live, archived = "people/ann.md", "notes/archive/_top/people/ann.md"
    assert files({live: "a\n"}, {archived: "a\n"}, {live: "a\nb\n"}) == {archived: "a\nb\n"}
    assert files(
        {"notes/_top/x.md": "a\n"}, {"notes/archive/_top/x.md": "a\n"}, {"notes/_top/x.md": "b\n"}
    ) == {
        "notes/_top/x.md": "b\n",
        "notes/archive/_top/x.md": "a\n",
    }
