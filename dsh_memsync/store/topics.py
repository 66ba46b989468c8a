"""Topics: one fact per line about a person, project, decision, preference or lesson."""

import re
from datetime import datetime

from dsh_memsync.store import header

TYPES = ("person", "project", "decision", "preference", "lesson", "note")

_BULLET = re.compile(r"[-*+•][ \t]+")


def new_topic(name: str, description: str, kind: str, now: datetime) -> str:
    values = {
        "name": header.one_line(name),
        "description": header.one_line(description),
        "type": kind.casefold() if kind.casefold() in TYPES else "note",
        "updated": now.date().isoformat(),
    }
    lines = (f"{key}: {_quoted_if_needed(value)}\n" for key, value in values.items())
    return f"---\n{''.join(lines)}---\n\n"


def _quoted_if_needed(value: str) -> str:
    return header.quote(value) if re.search(r"""[:#]|^["']""", value) else value


def _facts(text: str) -> list[str]:
    lines = (line.strip() for line in header.split_lines(text))
    return [line[bullet.end() :] if (bullet := _BULLET.match(line)) else line for line in lines if line]


def add_facts(topic: str, text: str, now: datetime) -> str:
    """Adds each line of `text` that the topic does not have yet."""
    document = header.parse(topic)
    present = set(_facts(document.body))
    new = [fact for fact in dict.fromkeys(_facts(text)) if fact not in present]
    if not new:
        return topic
    newline = header.newline_of(topic)
    if document.has_header:
        topic = document.with_value("updated", now.date().isoformat()).render()
    if topic and not topic.endswith(("\n", "\r")):
        topic += newline
    return topic + "".join(f"- {fact}{newline}" for fact in new)
