"""What a host's refusals are taken for."""

import os
import shutil

import pytest

from dsh_memsync.errors import OfflineError
from dsh_memsync.failures import RefusedPushError
from dsh_memsync.progress import Reporter
from dsh_memsync.repo.causes import Cause, cause_of
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.remote import Remote
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import sync_lock
from tests.fleet import git, need


def push_head(device):
    device.commit()
    clone = Clone(Folder(device.config), Reporter())
    with sync_lock(clone.folder) as lock:
        return Remote(clone, clone.origin).push(lock, clone.head)


@pytest.mark.parametrize("size", [5_000, 400_000])
def test_a_pack_over_the_hosts_limit_is_a_refusal_in_the_hosts_words(fleet, pair, size):
    laptop, _ = pair
    fleet.git("config", "receive.maxInputSize", "2000")
    laptop.write("notes/scan.png", os.urandom(size))
    with pytest.raises(RefusedPushError) as refusal:
        push_head(laptop)
    assert "exceeds maximum allowed size" in refusal.value.reason


def test_a_body_over_a_proxys_limit_is_a_refusal(fleet, server):
    laptop = fleet.device("laptop", remote=server.url)
    server.largest_body = 2000
    laptop.write("notes/scan.png", os.urandom(5000))
    with pytest.raises(RefusedPushError, match="413"):
        push_head(laptop)


_DECLINED = "[remote rejected] (pre-receive hook declined)"
_RULES = "[remote rejected] (push declined due to repository rule violations)"
_GH013 = "remote: error: GH013: Repository rule violations found for refs/heads/main.\nremote: - "
_HTTP = "\nfatal: unable to access 'https://host/me/m.git/': The requested URL returned error: "
_FETCHES = {
    Cause.NOT_FOUND: [
        "ERROR: Repository not found.",
        "remote: Repository not found.\nfatal: repository 'https://github.com/me/m.git/' not found",
        "remote: ERROR: The project you were looking for could not be found or you don't have permission",
        "remote: [session-9340a9aa] 404 not found!",
        "Gitea: Deploy Key: 1:laptop is not authorized to read me/m.",
        "fatal: 'memory.git' does not appear to be a git repository",
    ],
    Cause.CREDENTIALS: [
        "git@github.com: Permission denied (publickey).",
        f"remote: Write access to repository not granted.{_HTTP}403",
        "remote: HTTP Basic: Access denied.",
    ],
    Cause.UNREACHABLE: ["ssh: Could not resolve hostname memory", "sh: 1: ssh: not found", f"{_HTTP}502"],
}
_PUSHES = {
    Cause.NO_WRITE_ACCESS: [
        ("", "ERROR: The key you are authenticating with has been marked as read only."),
        ("", "ERROR: Permission to me/m.git denied to deploy key"),
        ("", f"remote: Write access to repository not granted.{_HTTP}403"),
        ("", "remote: ERROR: This deploy key does not have write access to this project."),
        ("", f"remote: You are not allowed to upload code.{_HTTP}403"),
        ("", "Auth error: DeployKey does not support push code"),
        ("", f"remote: [session-1] Access denied{_HTTP}403"),
    ],
    Cause.PROTECTED_BRANCH: [
        ("[remote rejected] (protected branch hook declined)", "remote: error: GH006: Protected branch"),
        (_RULES, f"{_GH013}Changes must be made through a pull request."),
        (
            _DECLINED,
            "remote: GitLab: You are not allowed to push code to protected branches on this project.",
        ),
    ],
    Cause.REFUSED: [
        (_RULES, f"{_GH013}GITHUB PUSH PROTECTION\nremote: - Push cannot contain secrets"),
        (_DECLINED, "remote: error: GH001: Large files detected."),
        (_DECLINED, "remote: error: branch main is protected from changing file notes/a.md"),
        ("", "remote: error: object 1a2b: hasDotgit\nremote: fatal: fsck error in packed object"),
    ],
    Cause.LOST_RACE: [("[rejected] (fetch first)", "")],
    Cause.UNREACHABLE: [
        ("[remote rejected] (Internal Server Error)", ""),
        ("[remote failure] (remote failed to report status)", "client_loop: send disconnect: Broken pipe"),
        ("", "remote: ERROR: The repository is temporarily read-only. Please try again later."),
    ],
}


@pytest.mark.parametrize(
    ("cause", "verdict", "words"),
    [(cause, None, words) for cause, texts in _FETCHES.items() for words in texts]
    + [(cause, *said) for cause, texts in _PUSHES.items() for said in texts],
)
def test_the_hosts_words_give_the_cause(cause, verdict, words):
    assert cause_of(words, verdict=verdict, is_local=False) is cause


@pytest.mark.parametrize(
    "words",
    [
        "ssh_dispatch_run_fatal: Connection to 10.0.0.1 port 22: Connection corrupted",
        "remote: aborting due to possible repository corruption on the remote side.",
        "fatal: bad object refs/heads/main",
        "error: inflate: data stream error (incorrect data check)",
        "remote: fatal: write error: No space left on device",
    ],
)
def test_trouble_on_the_way_or_at_the_far_end_is_no_damage_here(fleet, monkeypatch, words):
    monkeypatch.setenv("GIT_SSH_COMMAND", f"echo '{words}' >&2; false")
    with pytest.raises(OfflineError, match="unreachable") as failure:
        fleet.device("laptop", remote="git@memory:me/memory.git")
    assert "doctor" not in str(failure.value)


def test_hooks_in_gits_configuration_do_not_run_but_the_remotes_own_do(fleet, new_git, scratch_home):
    hook = ("-c", "hook.a.event=update", "-c", "hook.a.command=true")
    need("git", "-C", fleet.remote, *hook, "hook", "list", "update")
    events = ("pre-push", "reference-transaction", "post-index-change", "pre-receive", "post-receive")
    (scratch_home / ".gitconfig").write_text(
        f'[hook "it\'s a=b"]\ncommand = "touch {scratch_home}/hooked; false"\n'
        + "".join(f"event = {event}\n" for event in events)
    )
    git(fleet.remote, "config", "hook.own.command", f"touch {scratch_home}/own")
    git(fleet.remote, "config", "hook.own.event", "post-receive")
    laptop = fleet.device("laptop", gitBin=shutil.which("git"), sync=False)
    laptop.write("notes/a.md", "a\n")
    assert laptop.sync().pushed
    assert ((scratch_home / "hooked").exists(), (scratch_home / "own").exists()) == (False, True)
