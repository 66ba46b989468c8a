"""An update of a generated header changes what was asked, as other parsers read it, and nothing else."""

import json
import tomllib
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dsh_memsync.errors import UsageError
from dsh_memsync.formats import header, notes, stamps
from dsh_memsync.formats.lines import one_line

NOW = datetime(2026, 10, 25, 8, 30, tzinfo=UTC)
PIECES = (
    "a",
    "猫",
    " ",
    ": ",
    " #",
    ",",
    "'",
    '"',
    "[",
    "]",
    "{",
    "-",
    "no",
    "3.10",
    "\\",
    "=",
    "&",
    "*",
    "é",
    "😀",
)
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).map(one_line).filter(bool)
TAGS = st.lists(st.sampled_from(("home", "wifi", "猫", "a/b", "no", "2026", "c++", "to do")), unique=True)
KEYS = st.sampled_from(("author", "date created", "url", "extra", "评分", "cssclasses", "x-y", "draft"))
VALUES = st.recursive(
    TEXT | st.integers(-5, 500) | st.booleans() | st.just("two\nlines\n"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def headers(draw, write):
    """The text of a note, and the comments in its header. `write` gives one key's lines."""
    values = draw(st.dictionaries(KEYS, VALUES, max_size=4))
    values |= draw(st.fixed_dictionaries({}, optional={"title": TEXT, "tags": TAGS}))
    blocks, comments = [], []
    for key in draw(st.permutations(list(values))):
        lines = write(draw, key, values[key])
        if draw(st.booleans()):
            comments.append(f"# above {len(comments)}: it's [so]")
            lines.insert(0, comments[-1])
        # After an unquoted title it would be text, and after a line of a longer value it could be.
        if draw(st.booleans()) and len(lines) == 1 and (key != "title" or lines[0][7] in "'\" "):
            comments.append(f"# beside {len(comments)}")
            lines[-1] += f"  {comments[-1]}"
        blocks.append(lines)
    is_toml = write is toml_lines
    blocks.sort(key=lambda lines: is_toml and any(line.startswith("[") for line in lines))
    rule, start = ("+++", 'id = "x"') if is_toml else ("---", "id: x")
    lines = [rule, start, *(line for block in blocks for line in block), rule, "", "body", ""]
    return draw(st.sampled_from(("\n", "\r\n"))).join(lines), comments


def yaml_lines(draw, key, value):
    options = {
        "default_flow_style": draw(st.sampled_from((False, None)))
        if isinstance(value, list | dict)
        else False,
        "indent": draw(st.sampled_from((2, 4))),
        "allow_unicode": draw(st.booleans()),
    }
    return yaml.safe_dump({key: value}, **options).splitlines()


def toml_lines(draw, key, value):
    def inline(one):
        if isinstance(one, dict):
            return f"{{{', '.join(f'{inline(name)} = {inline(inner)}' for name, inner in one.items())}}}"
        return (
            f"[{', '.join(map(inline, one))}]"
            if isinstance(one, list)
            else json.dumps(one, ensure_ascii=False)
        )

    name = key if key.isascii() and " " not in key else inline(key)
    if isinstance(value, dict) and draw(st.booleans()):
        return [f"[{name}]", *(f"{inline(inner)} = {inline(one)}" for inner, one in value.items())]
    if isinstance(value, list) and draw(st.booleans()):
        return [f"{name} = [", *(f"  {inline(item)}," for item in value), "]"]
    return [f"{name} = {inline(value)}"]


def strictly(text):
    rule, _, rest = text.replace("\r\n", "\n").partition("\n")
    inside, _, body = rest.partition(f"\n{rule}\n")
    return (tomllib.loads if rule == "+++" else yaml.safe_load)(inside + "\n"), body


@given(headers(yaml_lines) | headers(toml_lines), st.none() | TEXT, st.none() | TAGS.filter(bool))
def test_an_update_leaves_every_other_value_and_comment_as_it_was(generated, title, tags):
    text, comments = generated
    note = header.parse(text)
    note = note if title is None else note.with_value("title", title)
    note = note if tags is None else notes.with_tags(note, tags)
    edited = note.render()
    asked = {key: value for key, value in {"title": title, "tags": tags}.items() if value is not None}
    before, body = strictly(text)
    assert strictly(edited) == (before | asked, body)
    assert [comment for comment in comments if comment not in edited] == []
    assert edited.count("\n") == edited.count("\r\n") or "\r" not in text
    assert header.parse(edited).value("title") == (before | asked).get("title", "")


@given(TEXT, TAGS)
def test_a_new_notes_header_is_valid_yaml(title, tags):
    text = notes.compose({"id": "20261025-a", "title": title, "tags": ", ".join(tags)}, "body").decode()
    assert strictly(text)[0] == {"id": "20261025-a", "title": title, "tags": ", ".join(tags) or None}
    assert header.parse(text).items("tags") == tuple(tags)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("modified: 2020-01-02", "modified: 2026-10-25"),
        ("date modified: '2020-01-02 10:00'", "date modified: '2026-10-25 08:30'"),
        (
            "metadata:\n  modified: 2020-01-02T03:04:05.000Z",
            "metadata:\n  modified: 2026-10-25T08:30:00.000Z",
        ),
        ("author: Ann", "author: Ann"),
    ],
)
def test_a_stamp_is_renewed_in_its_own_key_and_spelling(before, after):
    assert stamps.restamped(header.parse(f"---\n{before}\n---\n"), NOW).render() == f"---\n{after}\n---\n"


def test_a_value_that_an_alias_repeats_is_not_changed():
    with pytest.raises(UsageError, match=r"repeated elsewhere as `\*t`"):
        notes.with_tags(header.parse("---\ntags: &t [a]\nkeywords: *t\n---\n"), ["b"])
