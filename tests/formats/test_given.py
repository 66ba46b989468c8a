"""Whatever block starts the content, and whatever note takes it, each of its words is in the result."""

import re

from hypothesis import given
from hypothesis import strategies as st

from dsh_memsync.formats import header, notes
from dsh_memsync.formats.given import Mode

YAML = (
    *(
        "title: @",
        "Title: @ @",
        "tags: [@, @] # @",
        "tags: #@",
        "link: @",
        "link: '@' # @",
        "Q: @?",
        "# @",
        "",
    ),
    *("@ @ @.", "  @", "  - @", "  k: @", "  k: @ # @", "metadata:", "m: {k: @, k: @}", "m: !@ @", "m: |"),
    *("id: @ @", "created: @", "updated: @ @", "updated:", "Name: @", "{k: @} # @", "- url: @", "k: a: @"),
)
TOML = (
    *('title = "@"', 'tags = ["@"] # @', "[metadata]", "[[a]]", "[[a]] # @", "[a.b]", "[title]", 'k = "@"'),
    *("# @", "@ @", "", "m = {k = '@'}", 'k = """', '"""', "n = [", "]", 'metadata.k = "@"'),
)


def texts(letter):
    """Each `@` becomes a word that is nowhere else."""

    def text(rule, lines):
        parts = "\n".join([rule, *lines, rule, "@ @", ""]).split("@")
        return "".join(f"{part}{letter}{number}" for number, part in enumerate(parts[:-1])) + parts[-1]

    forms = (("---", YAML), ("+++", TOML))
    return st.one_of(
        st.builds(text, st.just(rule), st.lists(st.sampled_from(some), max_size=7)) for rule, some in forms
    )


def words(text):
    return set(re.findall(r"\bg\d+", text))


@given(texts("g"))
def test_a_new_note_has_every_word(content):
    parsed = notes.parse_given(content)
    keys = {"id": "a", "title": "A", "tags": "", "created": "2026-01-01", "updated": "2026-01-01"}
    text = notes.compose(keys, parsed.body, parsed.fields).decode()
    assert words(text) == words(content)
    assert {key: header.parse(text).value(key) for key in keys} == keys


@given(texts("n") | st.just("plain\n"), texts("g"), st.sampled_from(Mode))
def test_an_updated_note_has_every_word(text, content, mode):
    note = notes.with_content(header.parse(text), notes.parse_given(content), mode)
    assert words(note.render()) == words(content)
    assert mode is not Mode.ADD or set(re.findall(r"\bn\d+", text)) <= set(re.findall(r"\w+", note.render()))


@given(texts("n"), st.sampled_from((Mode.SET, Mode.WHOLE)))
def test_a_note_takes_its_own_text_without_a_change(text, mode):
    assert notes.with_content(header.parse(text), notes.parse_given(text), mode).render() == text
