"""Gives back the memory that a cycle has freed. glibc would keep it for as long as the process runs."""

import contextlib


def trim_heap() -> None:
    with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):  # only glibc has the call
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)
