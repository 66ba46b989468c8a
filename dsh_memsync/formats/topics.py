"""Topics: one fact per line about a person, project, decision, preference or lesson."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from dsh_memsync.formats import header
from dsh_memsync.formats.lines import newline_of, one_line
from dsh_memsync.formats.markdown import is_item, without_bullet
from dsh_memsync.formats.notes import clean_body
from dsh_memsync.formats.paths import TOPICS
from dsh_memsync.formats.places import Kind, Line, Outline
from dsh_memsync.formats.sections import with_new_lines

TYPES = ("person", "project", "decision", "preference", "lesson", "note")
OLD_FOLDERS = dict(zip(("people", "projects", "decisions", "preferences", "lessons"), TYPES, strict=False))
"""Where dsh-mm once kept each type."""
_PLACE = re.compile(rf"(?i)^(?:\./)?(?:{TOPICS}|(?:{'|'.join(OLD_FOLDERS)})/)|\.md$")


def topic_name(typed: str) -> str:
    """A topic's path or name without the folder and the extension."""
    return _PLACE.sub("", typed)


def new_topic(name: str, description: str, kind: str, now: datetime) -> str:
    values = {
        "name": one_line(name),
        "description": one_line(description),
        "type": kind.casefold() if kind.casefold() in TYPES else "note",
    }
    return dated(with_keys(header.parse(""), values), now).render()


def description_from(body: str) -> str:
    return one_line(body.strip().partition("\n")[0].lstrip("-#* "))[:80]


def with_keys(topic: header.Document, keys: Mapping[str, str]) -> header.Document:
    for key, value in keys.items():
        topic = topic.with_value(key, value)
    return topic


def with_type(topic: header.Document, kind: str) -> header.Document:
    """`topic` with the type `kind`, unless it names one."""
    return topic if topic.value("type").casefold() in TYPES else topic.with_value("type", kind)


def add_facts(topic: str, text: str, now: datetime) -> str:
    """Adds each line of `text` that the topic does not have in that place yet."""
    document = header.parse(topic)
    body = with_facts(document.body, text, newline_of(topic))
    return topic if body == document.body else dated(replace(document, body=body), now).render()


def with_facts(body: str, text: str, newline: str = "") -> str:
    return with_new_lines(body, _as_facts(text), at_end=False, newline=newline)


def _as_facts(text: str) -> str:
    """Each line is a `- ` item, unless it introduces others. One plain paragraph counts as a list."""
    outline = Outline.of(clean_body(text) + "\n")
    # One with a line twice, as in "Ann, paid, Bob, paid", has names among its lines.
    is_a_list = len({line.said for line in outline.lines if not line.gap}) == len(outline.lines)

    def is_fact(line: Line) -> bool:
        if line.kind in (Kind.ITEM, Kind.HEADING):
            return is_item(line.text) and line.parent is outline.root and not line.children
        if line.is_run_on and line.parent:
            return is_fact(line.parent)
        return not line.children or (line in plain_titles)

    titles = (line for line in outline.lines if is_a_list and line.kind is Kind.TITLE)
    plain_titles = {title for title in titles if all(line.is_run_on for line in title.below())}
    return "".join(
        f"- {without_bullet(line.text.strip())}\n" if is_fact(line) else line.gap + line.text
        for line in outline.lines
    )


def dated(topic: header.Document, now: datetime) -> header.Document:
    """`topic` with today as `updated`, if it has a header."""
    return topic.with_date("updated", now.date().isoformat()) if topic.has_header else topic
