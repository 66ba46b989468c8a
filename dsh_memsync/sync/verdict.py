"""Whether git's own text merge would refuse two sets of changes. It picks the route, never the content."""

import tempfile
import uuid
from pathlib import Path

from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.merge import locate_versions
from dsh_memsync.sync.overlap import Overlap, Tree, contents

# git joins conflicts that have three lines or fewer between them.
_LINES_BETWEEN_FILES = 5


def conflicting(clone: Clone, overlap: Overlap, ours: Tree) -> list[str]:
    refused, texts = [], {}
    for name in overlap.names_among(ours):
        found = overlap.versions(name, ours)
        versions = map(contents, (found.base, found.ours, found.theirs))
        for path, (base, mine, other) in locate_versions(overlap.names.places(name), *versions):
            if base in (mine, other) or mine == other:
                continue
            if base is None or mine is None or other is None:
                refused.append(path)
            elif len(sides := {base[1], mine[1], other[1]}) == 3:
                if any(b"\0" in data for data in sides):
                    refused.append(path)
                else:
                    texts[path] = (mine[1], base[1], other[1])
    return sorted(refused + _refused_texts(clone, texts))


def _refused_texts(clone: Clone, texts: dict[str, tuple[bytes, bytes, bytes]]) -> list[str]:
    """All files go through one `git merge-file`, joined by lines that occur nowhere else."""
    if not texts:
        return []
    label = uuid.uuid4().hex
    fences = [
        "".join(f"\n{label} {number} {line}" for line in range(_LINES_BETWEEN_FILES)).encode() + b"\n"
        for number in range(len(texts))
    ]
    with tempfile.TemporaryDirectory(dir=clone.folder.state) as scratch:
        files = [Path(scratch, name) for name in ("ours", "base", "theirs")]
        for side, file in enumerate(files):
            file.write_bytes(
                b"".join(t[side] + fence for t, fence in zip(texts.values(), fences, strict=True))
            )
        merged = clone.git.run("merge-file", "-p", "-q", "-L", label, *map(str, files), check=False)
    if merged.code == 0:
        return []
    paths, number, refused = list(texts), 0, set()
    for line in merged.out.splitlines():
        if line == f"<<<<<<< {label}".encode():
            refused.add(paths[min(number, len(paths) - 1)])
        elif line.startswith(f"{label} ".encode()):
            number = int(line.split()[1]) + 1
    return sorted(refused or paths)
