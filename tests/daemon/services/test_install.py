"""`service install` under runit, which is what Termux uses, and where no service manager answers."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.fleet import PROJECT, need, wait_for


@pytest.fixture
def termux(tmp_path):
    need("which", "runsvdir")
    prefix = tmp_path / "usr"
    (prefix / "var/service").mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/sh").symlink_to(shutil.which("sh"))
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "PYTHONPATH": str(PROJECT)}
    supervisor = subprocess.Popen(["runsvdir", prefix / "var/service"], env=bare)
    yield {"TERMUX_VERSION": "0.118", "PREFIX": str(prefix)}
    supervisor.send_signal(signal.SIGHUP)  # it passes TERM on to every service
    supervisor.wait()


def test_the_service_is_installed_confirmed_restarted_and_removed(fleet, termux):
    phone = fleet.blank("phone")
    phone.run("init", str(fleet.remote), env=termux)
    assert phone.config.idle_poll_seconds == 900
    assert "first sync worked" in phone.run("service", "install", env=termux).stdout
    phone.write("notes/a.md", "a\n")
    wait_for(lambda: fleet.pushed("notes/a.md"))
    first = json.loads(phone.run("service", "status", "--json", env=termux).stdout)
    assert (first["installed"], first["daemon"]) == (True, phone.status()["daemon"])
    assert "Committed notes/a.md" in phone.run("service", "logs", env=termux).stdout

    fleet.go_offline()
    assert "could not sync" in phone.run("service", "install", env=termux, code=1).stderr
    assert phone.status()["daemon"] not in (None, first["daemon"])

    phone.run("service", "uninstall", env=termux)
    assert phone.status()["daemon"] is None
    assert "not installed" in phone.run("service", "status", env=termux).stdout


def test_without_a_service_manager_it_says_what_to_run_and_leaves_no_file(fleet, scratch_home, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    failed = fleet.device("laptop").run("service", "install", env={"PATH": str(tmp_path / "bin")}, code=1)
    assert "dsh-memsync run" in failed.stderr
    assert not list(scratch_home.rglob("*.service"))


def test_it_refuses_to_install_beside_a_daemon_run_by_hand(fleet):
    laptop = fleet.device("laptop")
    daemon = laptop.start()
    assert str(daemon.pid) in laptop.run("service", "install", code=1).stderr
