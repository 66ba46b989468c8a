"""A note or a topic as the fields of a form, and the text that an edited form stands for. Pure."""

from dataclasses import dataclass, replace
from datetime import datetime

from dsh_memsync.search.entries import Kind, kind_of
from dsh_memsync.store import header, notes, topics
from dsh_memsync.store.dates import format_date


@dataclass(frozen=True)
class Form:
    title: str
    tags: tuple[str, ...]
    content: str
    type: str
    description: str


def form_of(path: str, text: str) -> Form:
    document = header.parse(text)
    name = document.value("name") if kind_of(path) is Kind.TOPIC else ""
    return Form(
        name or notes.title_of(path, document),
        document.items("tags"),
        notes.clean_body(document.body),
        document.value("type").casefold(),
        document.value("description"),
    )


def with_form(path: str, text: str, form: Form, now: datetime) -> str:
    """Only the lines of the fields that differ are written."""
    document, before = header.parse(text), form_of(path, text)
    form = replace(form, content=notes.clean_body(form.content))
    if form == before:
        return text
    is_topic = kind_of(path) is Kind.TOPIC
    if form.content != before.content:
        document = document.with_body(form.content)
    if form.tags != before.tags:
        document = document.with_value("tags", header.join_items(form.tags))
    pairs = {
        "name" if is_topic else "title": (before.title, form.title),
        "type": (before.type, form.type),
        "description": (before.description, form.description),
    }
    keys = {key: new for key, (old, new) in pairs.items() if old != new}
    if is_topic:
        return topics.dated(topics.with_keys(document, keys), now).render()
    for key, value in keys.items():
        document = document.with_value(key, value)
    return (document.with_value("updated", format_date(now)) if document.has_header else document).render()
