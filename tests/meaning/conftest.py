"""Real models, downloaded at first use into the real Hugging Face cache. Without them the tests fail."""

import pytest


def downloaded(name):
    from dsh_memsync.meaning.download import download

    return download(name, None, print)


# A fixture of this scope is set up before a test's own HOME is.
@pytest.fixture(scope="module")
def small():
    """English only, and of the BERT kind."""
    return downloaded("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def recommended():
    return downloaded("default")
