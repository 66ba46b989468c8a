"""The merge rules: pure functions of base, ours (this device) and theirs (the remote)."""

from dsh_memsync.sync.merge.files import as_one_file, beside, identity, is_beside, merge_files, twins
from dsh_memsync.sync.merge.lines import Sides
from dsh_memsync.sync.merge.markdown import merge_markdown

__all__ = [
    "Sides",
    "as_one_file",
    "beside",
    "identity",
    "is_beside",
    "merge_files",
    "merge_markdown",
    "twins",
]
