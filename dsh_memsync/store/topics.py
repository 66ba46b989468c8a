"""Topics: one fact per line about a person, project, decision, preference or lesson."""

import re
from collections.abc import Mapping
from datetime import datetime

from dsh_memsync.store import header

TYPES = ("person", "project", "decision", "preference", "lesson", "note")
OLD_FOLDERS = dict(zip(("people", "projects", "decisions", "preferences", "lessons"), TYPES, strict=False))
"""Where dsh-mm once kept each type."""

_BULLET = re.compile(r"[-*+•][^\S\r\n]+")


def new_topic(name: str, description: str, kind: str, now: datetime) -> str:
    values = {
        "name": header.one_line(name),
        "description": header.one_line(description),
        "type": kind.casefold() if kind.casefold() in TYPES else "note",
        "updated": now.date().isoformat(),
    }
    return with_keys(header.parse(""), values).render()


def description_from(body: str) -> str:
    return header.one_line(body.strip().partition("\n")[0].lstrip("-#* "))[:80]


def with_keys(topic: header.Document, keys: Mapping[str, str]) -> header.Document:
    for key, value in keys.items():
        topic = topic.with_value(key, value, quoted=bool(re.search(r"""[:#]|^["']""", value)))
    return topic


def with_type(topic: header.Document, kind: str) -> header.Document:
    """A topic that names a type keeps it."""
    return topic if topic.value("type").casefold() in TYPES else topic.with_value("type", kind)


def without_bullet(line: str) -> str:
    return line[bullet.end() :] if (bullet := _BULLET.match(line)) else line


def _facts(text: str) -> list[str]:
    return [without_bullet(line.strip()) for line in header.split_lines(text) if line.strip()]


def add_facts(topic: str, text: str, now: datetime) -> str:
    """Adds each line of `text` that the topic does not have yet."""
    document = header.parse(topic)
    present = set(map(header.one_line, _facts(document.body)))
    new = [fact for fact in dict.fromkeys(_facts(text)) if header.one_line(fact) not in present]
    if not new:
        return topic
    return header.append_lines(dated(document, now).render(), (f"- {fact}" for fact in new))


def dated(topic: header.Document, now: datetime) -> header.Document:
    return topic.with_value("updated", now.date().isoformat()) if topic.has_header else topic
