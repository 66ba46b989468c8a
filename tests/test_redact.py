import pytest

from dsh_memsync.redact import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://token@host/r.git", "https://***@host/r.git"),
        ("at 'HTTP://me:p/a@ss@host/r.git/': no", "at 'HTTP://***@host/r.git/': no"),
        ("ssh://me:password@host/r", "ssh://me:***@host/r"),
        ("https://host/r?private_token=abc&x=1", "https://host/r?private_token=***&x=1"),
        ("git@host:me/r.git ssh://git@host/r", "git@host:me/r.git ssh://git@host/r"),
    ],
)
def test_credentials_go_and_the_rest_stays(text, shown):
    assert redact(text) == shown
