"""From an id as a model or a person types it, to the entry. Only what the index holds can be named."""

import re
from collections.abc import Callable, Iterator

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.formats.lines import one_line
from dsh_memsync.formats.names import after_stamp
from dsh_memsync.formats.paths import NOTEBOOK, NOTES, archived_path, is_text_name
from dsh_memsync.search.entries import Entry, id_of
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Tables
from dsh_memsync.spelling import fold, fold_for_search

_WIKI_LINK = re.compile(r"!?\[\[([^\[\]#|\\]++)(?:(?:#|\\?\|)[^\[\]]*+)?\]\]")
_DATE, _NUMBER = re.compile(r"\d{8}"), re.compile(r"-\d+")
_MOST_CANDIDATES = 10


def unwrapped(typed: str) -> str:
    """Results show an id in brackets, a note links to `[[name#heading|label]]`, and a shell adds `./`."""
    if link := _WIKI_LINK.fullmatch(typed.strip()):
        return re.sub(r"^(?:\.{0,2}/)+", "", link[1].strip())
    return typed.strip().removeprefix("[").removesuffix("]").removeprefix("./")


def find(tables: Tables, typed: str, *, prefers_archived: bool = False, to_change: bool = False) -> Entry:
    """Takes an id, a path, or what is unique as a file's name, a slug, a title, an alias or a prefix.

    `to_change` takes only a prefix of a dated id that is no id itself. Otherwise a repeated deletion of
    `x` would go on to `x-2` or `x-backup`. Nor does it take `cafe` for `café`.
    """
    title, path = one_line(typed), unwrapped(typed)
    name = id_of(path).removesuffix(".md")
    for candidates in _matches(tables, path, name, title, to_change) if name else ():
        preferred = [entry for entry in candidates if (entry.kind is Kind.ARCHIVED) == prefers_archived]
        candidates = preferred or candidates
        spelt = [entry for entry in candidates if not _differs_in_accents(name, f"{entry.id} {entry.title}")]
        candidates = (
            spelt if to_change and all(entry.path != path for entry in candidates) else spelt or candidates
        )
        candidates = [entry for entry in candidates if _bare(entry.id) == name] or candidates
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            shown = candidates[:_MOST_CANDIDATES]
            has_twins = len({entry.id for entry in shown}) < len(shown)
            lines = [f"- [{entry.path if has_twins else entry.id}] {entry.title}" for entry in shown]
            raise UsageError(
                "\n".join([f"{title} matches {len(candidates)}. Give one of these ids:", *lines])
            )
    raise NotFoundError(f"No memory has the id `{title}`. A search or a list shows the ids.")


def _matches(tables: Tables, path: str, name: str, title: str, to_change: bool) -> Iterator[list[Entry]]:
    """From the surest kind of match to the loosest."""
    if not path.startswith(NOTES) and path != NOTEBOOK:
        yield tables.at(path) + tables.at(archived_path(path))
    ids = (name, f"archive/{name}", id_of(archived_path(f"{name}.md")))
    same = [entry for one in ids for entry in tables.with_id(one)]
    yield [entry for entry in same if entry.path.startswith(NOTES) or not path.startswith(NOTES)]
    near, name = tables.resembling(name), fold_for_search(name)

    def those(test: Callable[[str], bool]) -> list[Entry]:
        return [entry for entry in near if any(map(test, names_of(fold_for_search(entry.id))))]

    # A wiki link gives the end of a path. It wins over a title, as it does in the editor that wrote it.
    yield [e for e in near if f"/{_bare(fold_for_search(e.id))}".endswith(f"/{name}")]
    called = [entry for one in dict.fromkeys((title, path)) for entry in tables.called(one)]
    yield list(dict.fromkeys([*those(name.__eq__), *called]))
    if not to_change:
        yield those(lambda other: other.startswith(name))
    elif _DATE.match(name):
        yield those(lambda other: other.startswith(name) and not _NUMBER.fullmatch(other, len(name)))


def _differs_in_accents(typed: str, names: str) -> bool:
    return fold_for_search(typed) in fold_for_search(names) and fold(typed) not in fold(names)


def _bare(entry_id: str) -> str:
    return entry_id.rpartition(".")[0] if is_text_name(entry_id) else entry_id


def names_of(entry_id: str) -> tuple[str, str, str]:
    """The id, its file name, and its slug."""
    file = entry_id.rpartition("/")[2]
    return entry_id, file, after_stamp(file)
