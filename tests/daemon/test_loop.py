"""Real daemon processes, with nobody running a command."""

import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from tests.fleet import PROJECT, TRANSCRIPT, block, need, wait_for

X = "notes/x.md"
NO_POLLING = {"pollSeconds": 3600, "idlePollSeconds": 3600}


def started(*devices, **settings):
    for device in devices:
        device.configure(**NO_POLLING | settings)
    return [device.start() for device in devices]


def test_edits_flow_to_a_child_and_drops_come_back_as_notes(fleet, family):
    laptop, phone = family
    laptop.append(X, "while no daemon ran\n")
    started(laptop, phone)
    assert phone.read(X).endswith("while no daemon ran\n")
    laptop.write("private/diary.md", "private\n")
    laptop.write("inbox/2026-01-01.md", TRANSCRIPT)
    laptop.write("topics/deep/new.md", "in a new folder\n")
    wait_for(lambda: phone.read("topics/deep/new.md"))
    laptop.append("topics/deep/new.md", "again\n")
    laptop.delete(X)
    wait_for(lambda: "again" in phone.read("topics/deep/new.md") and phone.read(X) is None)

    phone.write("MEMORY.md", "a child's edit\n")
    phone.run("drop", "from the phone")
    [filed] = wait_for(lambda: phone.notes_with("from the phone"))
    wait_for(lambda: phone.indexed() == [Path(filed).stem])
    assert "memory: memory_inbox" in fleet.git("log", "--format=%s")
    assert not {"private/diary.md", "inbox/2026-01-01.md", "MEMORY.md"} & fleet.paths_ever_pushed()


def test_two_running_primaries_file_each_drop_once(fleet, pair):
    started(*pair)
    phone = fleet.device("phone", role="child")
    for number in range(6):
        phone.write(f"inbox/{number}.md", f"drop {number}\n")
        phone.sync()
    wait_for(lambda: all(len(device.files("inbox/done/*")) == 6 for device in pair))
    wait_for(lambda: pair[0].head == pair[1].head == fleet.git("rev-parse", "HEAD"))
    assert [len(pair[0].notes_with(f"drop {number}")) for number in range(6)] == [1] * 6


def test_offline_edits_are_committed_and_converge_when_the_remote_returns(fleet, pair):
    laptop, desktop = pair
    started(laptop, desktop)
    fleet.go_offline()
    for device in pair:
        device.write(X, f"{device.home.name}\n")
    wait_for(
        lambda: all((device.status()["state"], device.status()["ahead"]) == ("offline", 1) for device in pair)
    )
    fleet.come_online()
    either = (block(laptop="laptop", desktop="desktop"), block(desktop="desktop", laptop="laptop"))
    wait_for(lambda: laptop.read(X) == desktop.read(X) in either)
    wait_for(lambda: laptop.status()["state"] == "synced" and "Syncing again" in laptop.log)


def test_under_abort_it_keeps_committing_until_resolve_merge(fleet, pair):
    laptop, desktop = pair
    laptop.write(X, "laptop\n")
    laptop.sync()
    desktop.write(X, "desktop\n")
    started(desktop, onConflict="abort")
    desktop.write("notes/later.md", "later\n")
    wait_for(lambda: desktop.status()["ahead"] == 2)
    assert (desktop.status()["state"], desktop.read(X)) == ("conflict", "desktop\n")
    desktop.run("resolve", "--merge")
    desktop.write("notes/last.md", "last\n")
    wait_for(lambda: fleet.pushed("notes/last.md"))


def test_a_network_remote_is_polled_and_a_hang_is_outlasted(fleet, server):
    laptop, phone = (
        fleet.device("laptop", remote=server.url),
        fleet.device("phone", remote=server.url, role="child"),
    )
    started(laptop, phone, pollSeconds=0.2, gitTimeoutSeconds=2)
    laptop.write("notes/a.md", "a\n")
    wait_for(lambda: phone.read("notes/a.md"))
    server.hangs = True
    laptop.write("notes/b.md", "b\n")
    wait_for(lambda: "timed out" in (laptop.status()["lastError"] or ""))
    server.hangs = False
    wait_for(lambda: phone.read("notes/b.md"))


def test_a_truncated_or_deleted_index_heals(pair):
    laptop, _ = pair
    started(laptop)
    for damage in (lambda: laptop.write("index.json", ""), lambda: laptop.delete("index.json")):
        damage()
        wait_for(lambda: laptop.indexed() == ["x"])


def test_a_drop_typed_by_hand_waits_until_it_is_still(fleet, pair):
    laptop, _ = pair
    started(laptop)
    laptop.write("inbox/typing.md", "half a tho")
    laptop.write("notes/other.md", "other\n")
    wait_for(lambda: fleet.pushed("notes/other.md"))
    assert "inbox/typing.md" not in fleet.paths_ever_pushed()
    os.utime(laptop.dir / "inbox/typing.md", (time.time() - 9,) * 2)
    wait_for(lambda: laptop.notes_with("half a tho"))


def test_commands_work_beside_it_and_a_second_daemon_is_refused(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop, autoPush=False)
    assert str(daemon.pid) in laptop.run("run", code=1).stderr
    laptop.append(X, "four\n")
    wait_for(lambda: laptop.status()["ahead"] == 1)
    assert json.loads(laptop.run("status", "--json").stdout)["daemon"] == daemon.pid
    assert not fleet.pushed(X).endswith("four")
    for command in ("pull", "reindex", "push", "sync"):
        laptop.run(command)
    assert fleet.pushed(X).endswith("four")


def test_with_no_configuration_it_keeps_local_history(fleet):
    laptop = fleet.blank("laptop")
    laptop.start()
    laptop.write("notes/a.md", "a\n")
    wait_for(lambda: "notes/a.md" in laptop.git("ls-tree", "-r", "HEAD", check=False))
    laptop.run("init", str(fleet.remote))
    laptop.write("notes/b.md", "b\n")
    wait_for(lambda: fleet.pushed("notes/b.md"))


def test_it_reloads_the_configuration_and_keeps_the_last_good_one(fleet, family):
    _, phone = family
    started(phone)
    phone.configure(role="boss")
    wait_for(lambda: "role must be one of primary, child" in phone.log)
    phone.append(X, "four\n")
    phone.write("inbox/a.md", "a drop\n")
    os.utime(phone.dir / "inbox/a.md", (0, 0))
    wait_for(lambda: fleet.pushed("inbox/a.md"))
    assert not fleet.pushed(X).endswith("four")
    phone.run("config", "set", "role", "primary")
    wait_for(lambda: fleet.pushed(X).endswith("four"))


def test_sigterm_commits_pushes_and_exits_0(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop, debounceSeconds=600)
    laptop.append(X, "last words\n")
    daemon.terminate()
    assert daemon.wait(30) == 0
    assert fleet.pushed(X).endswith("last words")
    assert laptop.status()["daemon"] is None


def test_sigterm_does_not_wait_for_a_remote_that_hangs(fleet, server):
    laptop = fleet.device("laptop", remote=server.url, gitTimeoutSeconds=600)
    [daemon] = started(laptop)
    server.hangs = True
    laptop.write("notes/a.md", "a\n")
    assert server.is_hanging.wait(30)
    laptop.write("notes/b.md", "b\n")
    daemon.terminate()
    assert daemon.wait(30) == 0
    assert laptop.git("status", "--porcelain") == ""


def test_after_sigkill_the_next_daemon_starts_and_catches_up(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop)
    laptop.append(X, "four\n")
    daemon.kill()
    daemon.wait()
    assert laptop.status()["daemon"] is None
    laptop.start()
    wait_for(lambda: fleet.pushed(X).endswith("four"))


def test_it_hears_a_notes_folder_that_was_deleted_and_made_again(fleet, pair):
    laptop, _ = pair
    started(laptop)
    shutil.rmtree(laptop.dir / "notes")
    for name in ("a", "b", "c"):
        laptop.write(f"notes/{name}.md", name)
        wait_for(lambda name=name: fleet.pushed(f"notes/{name}.md"))


def test_it_survives_the_deletion_of_its_own_state(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop)
    laptop.move(".memsync", "../old-state")
    laptop.append(X, "four\n")
    wait_for(lambda: fleet.pushed(X).endswith("four") and laptop.status()["daemon"] == daemon.pid)


def test_it_takes_its_lock_again_when_a_backup_is_unpacked_over_it(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop)
    laptop.write(".memsync/unpacked", "")
    laptop.move(".memsync/unpacked", ".memsync/daemon.lock")
    laptop.append(X, "four\n")
    wait_for(lambda: laptop.status()["daemon"] == daemon.pid)


def test_an_edit_whose_event_was_lost_is_found(fleet, pair):
    laptop, _ = pair
    [daemon] = started(laptop)
    daemon.send_signal(signal.SIGSTOP)
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with open(laptop.dir / "notes/a.swp", "wb", 0) as one, open(laptop.dir / "notes/b.swp", "wb", 0) as other:
        for _ in range(limit):  # litter gives no hint, and fills the kernel's queue
            one.write(b".")
            other.write(b".")
    laptop.append(X, "unheard\n")
    daemon.send_signal(signal.SIGCONT)
    wait_for(lambda: fleet.pushed(X).endswith("unheard"))


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_at_the_inotify_limit_it_polls_and_says_so(fleet, pair, limit):
    laptop, _ = pair
    laptop.configure(pollSeconds=0.2)
    need("unshare", "-Ur", "true")
    # A user namespace has limits of its own, so the machine's stay as they are.
    laptop.start(prefix=["unshare", "-Ur", "sh", "-c", f'echo 0 > /proc/sys/user/{limit} && exec "$@"', "sh"])
    for word in ("four", "five"):
        laptop.append(X, f"{word}\n")
        wait_for(lambda word=word: fleet.pushed(X).endswith(word))
    assert any("polling" in warning for warning in laptop.status()["warnings"])


def test_it_syncs_when_the_machine_wakes(fleet, server, tmp_path):
    laptop, phone = (fleet.device(name, remote=server.url, **NO_POLLING) for name in ("laptop", "phone"))
    # In sleep the wall clock runs on and the monotonic one stands still. faketime, told to do that, breaks
    # Python's time.sleep.
    woke = tmp_path / "woke"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        f"time.time = lambda real=time.time: real() + 8 * 3600 * os.path.exists({str(woke)!r})\n"
    )
    phone.start(env={"PYTHONPATH": f"{tmp_path}:{PROJECT}"})
    laptop.write("notes/a.md", "while it slept\n")
    laptop.sync()
    assert phone.read("notes/a.md") is None
    woke.touch()
    wait_for(lambda: phone.read("notes/a.md"))


def test_systemd_hears_readiness_watchdog_pings_and_the_stop(pair):
    laptop, _ = pair
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # the kernel picks a free abstract name
        systemd.settimeout(30)
        address = "@" + systemd.getsockname()[1:].decode()
        daemon = laptop.start(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        assert [systemd.recv(100) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
        daemon.terminate()
        wait_for(lambda: systemd.recv(100) == b"STOPPING=1")
