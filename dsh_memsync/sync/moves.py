"""Pairs files that vanished with files that appeared. Pure."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping

from dsh_memsync.sync.objects import Entry, oid_of


def plain_moves(deleted: Mapping[str, Entry], arrived: Mapping[str, bytes]) -> dict[str, str]:
    """Where each went, if it kept its content or its name. One new file accounts for one old one."""
    if not deleted:
        return {}
    like = next(iter(deleted.values())).oid
    moves = dict(
        _pairs(((p, e.oid) for p, e in deleted.items()), ((p, oid_of(d, like)) for p, d in arrived.items()))
    )
    taken = set(moves.values())
    left = ((path, posixpath.basename(path)) for path in deleted if path not in moves)
    return moves | dict(_pairs(left, ((p, posixpath.basename(p)) for p in arrived if p not in taken)))


def _pairs(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    waiting: dict[str, list[str]] = {}
    for path, key in new:
        waiting.setdefault(key, []).append(path)
    return ((path, waiting[key].pop()) for path, key in old if waiting.get(key))


def edited_moves(deleted: Iterable[tuple[str, bytes]], arrived: Mapping[str, bytes]) -> dict[str, str]:
    """Where each went, if at least half of its lines are in new files."""
    places = {line: path for path, data in arrived.items() for line in lines_of(data)}
    moves = {}
    for path, data in deleted:
        lines = sorted(lines_of(data), key=len, reverse=True)
        found = [places[line] for line in lines if line in places]
        if found and 2 * len(found) >= len(lines):
            moves[path] = found[0]
    return moves


def lines_of(data: bytes) -> set[bytes]:
    return {line.strip() for line in data.splitlines()} - {b"", b"---"}
