"""Edits to the `## ` sections of core memory or a topic. Other lines keep their bytes. Pure."""

from collections.abc import Iterator

from dsh_memsync.errors import NotFoundError, UsageError, name_some
from dsh_memsync.spelling import fold
from dsh_memsync.store import header
from dsh_memsync.store.notes import clean_body
from dsh_memsync.store.outline import atoms, heading_level, in_code, leaves_fence_open
from dsh_memsync.store.topics import without_bullet

_LEVEL = 2


def name_of(heading: str) -> str:
    name = header.one_line(heading)
    return name[heading_level(name + " ") :].strip()


def _key(heading: str) -> str:
    return fold(name_of(heading))


def heading_levels(lines: list[str]) -> list[int]:
    """0 for a line that is no heading."""
    return [0 if code else heading_level(line) for line, code in zip(lines, in_code(lines), strict=True)]


class Sections:
    def __init__(self, text: str) -> None:
        self._bom, self._newline = header.bom_of(text), header.newline_of(text)
        # What precedes the first heading, then each heading of level 1 or 2 with its lines.
        self._parts: list[list[str]] = [[]]
        self._named: dict[str, list[str]] = {}
        lines = header.file_lines(text)
        for line, level in zip(lines, heading_levels(lines), strict=True):
            if 0 < level <= _LEVEL:
                self._parts.append([])
            self._parts[-1].append(line)
            if level == _LEVEL:
                self._named.setdefault(_key(line), self._parts[-1])

    def render(self) -> str:
        return self._bom + "".join(line for part in self._parts for line in part)

    def append(self, name: str | None, body: str) -> None:
        """With no name, at the end of the text."""
        part = self._parts[-1] if name is None else self._section(name)
        end = _end_of_text(part)
        self._insert(part, end, end, body)

    def replace(self, name: str, body: str) -> None:
        part = self._section(name)
        end = _end_of_text(part)
        self._insert(part, next((at for at in range(1, end) if part[at].strip()), end), end, body)

    def remove(self, name: str) -> None:
        if _key(name) not in self._named:
            names = name_some([name_of(part[0]) for part in self._named.values()], 20) or "none"
            raise NotFoundError(f"There is no section named {name_of(name)}. The sections are: {names}.")
        self._named.pop(_key(name)).clear()

    def _section(self, name: str) -> list[str]:
        if _key(name) not in self._named:
            last = self._parts[-1]
            if last and last[-1].strip():
                self._insert(last, len(last), len(last), "")
            self._parts.append([f"## {name_of(name)}{self._newline}"])
            self._named[_key(name)] = self._parts[-1]
        return self._named[_key(name)]

    def _insert(self, part: list[str], start: int, end: int, body: str) -> None:
        if start and not part[start - 1].endswith(("\n", "\r")):
            part[start - 1] += self._newline
        part[start:end] = [line + self._newline for line in body.split("\n")]


def _end_of_text(part: list[str]) -> int:
    return next((at for at in range(len(part), 0, -1) if part[at - 1].strip()), 0)


def section_body(name: str, text: str) -> str:
    """`text` as the body of one section. It may start with that section's own heading."""
    lines = clean_body(text).split("\n")
    if heading_level(lines[0]) == _LEVEL and _key(lines[0]) == _key(name):
        del lines[0]
    if leaves_fence_open(lines):
        raise UsageError("text opens a code fence and does not close it. Nothing was written.")
    for line, level in zip(lines, heading_levels(lines), strict=True):
        if 0 < level <= _LEVEL:
            raise UsageError(
                f"text holds the heading `{line[:60]}`, which would start another section. Nothing was "
                "written. Use ### for it, or make one call for each section."
            )
    return clean_body("\n".join(lines))


def with_new_lines(text: str, addition: str) -> str:
    """Adds what `text` does not hold yet. Lines under a `## ` heading go into that section."""
    known = {_fact(atom) for atom in atoms(header.file_lines(text))}
    sections = Sections(text)
    for name, passages in _groups(addition):
        new = []
        for atom in passages:
            if not atom.strip() or _fact(atom) not in known:
                new.append(atom)
                known.add(_fact(atom))
        if body := clean_body("".join(new)):
            sections.append(name, body)
    return sections.render()


def _fact(atom: str) -> str:
    return without_bullet(clean_body(atom).strip())


def _groups(text: str) -> Iterator[tuple[str | None, list[str]]]:
    name: str | None = None
    passages: list[str] = []
    for atom in atoms(header.split_lines(clean_body(text) + "\n")):
        if heading_level(atom) == _LEVEL:
            yield name, passages
            name, passages = atom, []
        else:
            passages.append(atom)
    yield name, passages
