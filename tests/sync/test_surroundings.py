"""The person's git configuration, environment, locale and clock have no effect."""

import os
import re
import subprocess
import time

import pytest

from tests.fleet import block, git, need

CRLF = "一\r\ntwo\r\nthree\r\n"


def git_version():
    return tuple(map(int, re.findall(r"\d+", git(".", "version"))[:3]))


def converge(fleet, first, second):
    """A join, a conflict and a filing, each device's commands wrapped as given."""
    laptop, desktop = fleet.blank("laptop"), fleet.blank("desktop")
    laptop.write("notes/笔记.md", CRLF)
    laptop.run("init", str(fleet.remote), "--device", "laptop", **first)
    desktop.run("init", str(fleet.remote), "--device", "desktop", **second)
    laptop.write("notes/笔记.md", CRLF.replace("two", "二"))
    desktop.write("notes/笔记.md", CRLF.replace("two", "贰"))
    desktop.write("inbox/a.md", "# 标题\n")
    laptop.run("sync", **first)
    desktop.run("sync", **second)
    laptop.run("sync", **first)
    assert laptop.files() == desktop.files()
    assert laptop.read("notes/笔记.md") == f"一\n{block(laptop='二', desktop='贰')}three\n".replace(
        "\n", "\r\n"
    )
    assert laptop.notes_with("标题")[0].endswith("-标题.md")
    desktop.run("status", code=3, **second)


def test_a_hostile_global_git_configuration(fleet, scratch_home):
    hooks = scratch_home / "hooks"
    hooks.mkdir()
    for name in ("pre-commit", "pre-push", "pre-receive", "reference-transaction", "post-index-change"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {scratch_home}/hooked\nexit 1\n")
        (hooks / name).chmod(0o755)
    (scratch_home / "ignore").write_text("*.md\n")
    (scratch_home / "attributes").write_text("* text eol=lf\n")
    settings = {
        "commit.gpgsign": "true",
        "push.gpgSign": "true",
        "gpg.program": "false",
        "log.showSignature": "true",
        "core.hooksPath": hooks,
        "core.autocrlf": "true",
        "core.safecrlf": "true",
        "color.ui": "always",
        "core.excludesFile": scratch_home / "ignore",
        "core.attributesFile": scratch_home / "attributes",
        "pull.rebase": "false",
        "pull.ff": "only",
        "merge.conflictStyle": "diff3",
        "push.default": "nothing",
        "user.useConfigOnly": "true",
        "init.defaultBranch": "trunk",
        "diff.renames": "copies",
    }
    for key, value in settings.items():
        git(scratch_home, "config", "--file", ".gitconfig", key, value)
    converge(fleet, {}, {})
    assert "ok      remote" in fleet.blank("desktop").run("doctor", code=3).stdout
    assert not (scratch_home / "hooked").exists()


def test_git_variables_and_a_repository_around_the_folder(fleet):
    git(fleet.root, "init")
    around = fleet.root / ".git"
    env = {"GIT_DIR": str(around), "GIT_WORK_TREE": str(fleet.root), "GIT_INDEX_FILE": str(around / "index")}
    converge(fleet, {"env": env}, {})
    assert git(fleet.root, "for-each-ref") == git(fleet.root, "ls-files") == ""


def test_a_new_repository_keeps_its_refs_in_files_whatever_the_environment_asks(fleet):
    laptop = fleet.blank("laptop")
    laptop.run("init", str(fleet.remote), env={"GIT_DEFAULT_REF_FORMAT": "reftable"})
    assert (laptop.dir / ".git/refs/heads").is_dir()


def test_a_chinese_locale_and_the_c_locale(fleet, tmp_path):
    need("localedef", "-f", "GBK", "-i", "zh_CN", tmp_path / "zh_CN.GBK")
    chinese = {"LOCPATH": str(tmp_path), "LC_ALL": "zh_CN.GBK", "LANGUAGE": "zh_CN"}
    assert subprocess.check_output(["locale", "charmap"], env=os.environ | chinese) == b"GBK\n"
    converge(fleet, {"env": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}}, {"env": chinese})
    desktop = fleet.blank("desktop")
    desktop.run("drop", "国标终端".encode("gbk"), env=chinese)
    assert len(desktop.notes_with("国标终端")) == 1


def test_clocks_that_are_wrong_by_days(fleet):
    need("faketime", "-f", "+0", "true")
    converge(fleet, {"prefix": ["faketime", "-f", "+9d"]}, {"prefix": ["faketime", "-f", "-9d"]})
    moments = [int(moment) for moment in fleet.git("log", "--format=%ct").split()]
    assert min(moments) < time.time() - 8 * 86400 < time.time() + 8 * 86400 < max(moments)


def minds_the_owner(*command, since):
    """Whether plain git refuses `command`. Some builds older than `since` have been given the check too."""
    refuses = b"safe.directory" in subprocess.run(["git", *command], capture_output=True).stderr
    assert refuses or git_version() < since
    return refuses


def test_dubious_ownership_names_the_command_that_fixes_it(fleet, pair):
    need("setpriv", "--reuid=1", "true")  # only root can give a folder away
    laptop, _ = pair
    checks = (
        (laptop.dir, ("-C", laptop.dir, "rev-parse"), (2, 35, 2)),
        (fleet.remote, ("receive-pack", "--advertise-refs", fleet.remote), (2, 45, 1)),
    )
    for place, probe, since in checks:
        laptop.append("notes/x.md", f"{place.name}\n")
        os.chown(place, 1, 1)
        if minds_the_owner(*probe, since=since):
            message = laptop.run("sync", code=3).stderr
            assert laptop.status()["state"] == "paused"
            [command] = re.findall("`(git config .*?)`", message)
            assert command == f"git config --global --add safe.directory {place}"
            subprocess.run(command, shell=True, check=True)
        assert laptop.sync().pushed
        assert laptop.status()["state"] == "synced"


@pytest.mark.parametrize("problem", ["cannot be run", "is git version 2.30.2"])
def test_a_git_that_is_missing_or_too_old_names_the_command_that_installs_it(pair, problem):
    laptop, _ = pair
    old = laptop.git_that_runs('case "$*" in *version) echo git version 2.30.2; exit;; esac')
    laptop.configure(gitBin=old if "version" in problem else "no-such-git")
    for command in ("sync", "status", "doctor"):
        done = laptop.run(command, code=3)
        assert re.search(f"{problem}, and git 2.34 .* Run `sudo .* git`", done.stdout + done.stderr)
