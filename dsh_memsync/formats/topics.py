"""Topics: one fact per line about a person, project, decision, preference or lesson."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from dsh_memsync.formats import header
from dsh_memsync.formats.lines import newline_of, one_line, shorten, split_lines
from dsh_memsync.formats.markdown import heading_level, is_item, opening_heading, without_bullet
from dsh_memsync.formats.notes import clean_body, is_for, project_of
from dsh_memsync.formats.paths import TOPICS
from dsh_memsync.formats.places import Kind, Line, Outline
from dsh_memsync.formats.sections import with_new_lines
from dsh_memsync.formats.stamps import STAMP_KEY, dated_fields, restamped

TYPES = ("person", "project", "decision", "preference", "lesson", "note")
OLD_FOLDERS = dict(zip(("people", "projects", "decisions", "preferences", "lessons"), TYPES, strict=False))
"""Where dsh-mm once kept each type."""
_PLACE = re.compile(rf"(?i)^(?:\./)?(?:{TOPICS}|(?:{'|'.join(OLD_FOLDERS)})/)|\.md$")
_LONGEST_COPY = 80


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


def summary_of(topic: header.Document) -> str:
    """What a list shows of it: its description, or else the start of its first line."""
    return topic.value("description") or _start_of(_first_line(topic))


def _first_line(topic: header.Document) -> str:
    return "".join(split_lines(topic.body.lstrip())[:1])


def _start_of(line: str) -> str:
    return one_line(line.lstrip("-#* "))[:_LONGEST_COPY].rstrip()


def _digest(text: str) -> str:
    return hashlib.sha256(one_line(text).encode(errors="replace")).hexdigest()[:16]


def _copies_of(line: str) -> set[str]:
    """The digests of the descriptions that version 0.1.0 makes of a line: by a tool, and by distillation."""
    return {_digest(_start_of(line)), _digest(shorten(one_line(without_bullet(line.strip())), _LONGEST_COPY))}


def copied_descriptions(topic: str) -> set[str]:
    """The digest of its description, if that only repeats its first line, and the line is no heading."""
    document = header.parse(topic)
    description, line = document.value("description"), _first_line(document)
    if not description or heading_level(line) or opening_heading(document.body):
        return set()
    return {_digest(description)} & _copies_of(line)


def outdated_among(copies: Collection[str], topic: str) -> set[str]:
    """Those of the `copied_descriptions` of its earlier versions whose line the topic no longer has."""
    return set(copies).difference(*map(_copies_of, split_lines(header.parse(topic).body) if copies else ()))


def without_descriptions(topic: str, outdated: Collection[str]) -> str:
    """`topic` with an empty description, if its own is `outdated`."""
    document = header.parse(topic)
    is_outdated = _digest(document.value("description")) in outdated
    return document.with_value("description", "").render() if is_outdated else topic


def index_without(core: str, path: str, outdated: Collection[str]) -> str:
    """Core memory without the `outdated` descriptions that follow its links to the topic at `path`."""
    link = re.compile(rf"(\]\({re.escape(path)}\)) — ([^\r\n]+)")
    return link.sub(lambda found: found[1] if _digest(found[2]) in outdated else found[0], core)


def corrected(before: str, after: str) -> str:
    """`after`, without a description that repeated a line which this change corrects or removes."""
    return without_descriptions(after, outdated_among(copied_descriptions(before), after))


def with_keys(topic: header.Document, keys: Mapping[str, str]) -> header.Document:
    for key, value in keys.items():
        topic = topic.with_value(key, value)
    return topic


def with_type(topic: header.Document, kind: str) -> header.Document:
    """`topic` with the type `kind`, unless it names one."""
    return topic if topic.value("type").casefold() in TYPES else topic.with_value("type", kind)


def takes_facts_of(topic: str, project: str) -> bool:
    """Whether a fact of `project` may be added to `topic`. One of no project may be added to any."""
    return is_for(project_of(header.parse(topic)), project)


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
    """`topic` with its stamp renewed. A header that has none gets today as `updated`."""
    if not topic.has_header or any(STAMP_KEY.fullmatch(field.key) for _, field in dated_fields(topic)):
        return restamped(topic, now)
    return topic.with_date("updated", now.date().isoformat())
