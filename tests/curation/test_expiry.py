import os
from datetime import timedelta

import pytest

from dsh_memsync.curation.expiry import Check, ages, expire, with_check
from dsh_memsync.formats.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.trash import trash_folder
from dsh_memsync.store.versions import Versions
from tests.fleet import TRANSCRIPT, need

DAY, YEAR = 24 * 3600, 365
TODAY = 20_000
AHEAD, IN_2000 = 3 * YEAR, -26 * YEAR
FOREIGN = (".trash/Untitled.md", ".trash/2020/x.md", ".trash/20200101-101500", "inbox/archive/mine.md")


def day_it_goes(before, after, kept=30):
    """Checks run when the clock says these days. A file is trashed between the two lists."""
    checks = []
    for number, day in enumerate([*before, *after]):
        now, present = (TODAY + day) * DAY, ["file"] if number >= len(before) else []
        checks = with_check(checks, now, present)
        if present and ages(checks, now, kept * DAY)["file"] >= kept * DAY:
            return day
    return None


def hours_from(day):
    return [day + hour / 24 for hour in range(0, 24, 6)]


def days(first, step=1):
    return list(range(first, 500, step))


@pytest.mark.parametrize(
    ("before", "after", "day"),
    [
        pytest.param([], days(0), 31, id="daily"),
        pytest.param([], days(0, 7), 42, id="weekly"),
        pytest.param([], days(0, 60), 240, id="every two months"),
        pytest.param([], [0, *days(200)], 221, id="off for months"),
        pytest.param([], [0, *days(400)], 430, id="off for over a year"),
        pytest.param([], [*range(29), AHEAD, *days(29)], 31, id="ahead once"),
        pytest.param([], [*range(29), 33, *days(29)], 31, id="a little ahead once"),
        pytest.param([], [*range(29), *hours_from(AHEAD), *days(29)], 31, id="ahead for hours"),
        pytest.param([], [0, *range(AHEAD, AHEAD + 5), *days(5)], 31, id="ahead for days"),
        pytest.param([], [AHEAD, *days(0)], 31, id="ahead in the first run"),
        pytest.param([], [IN_2000, *days(0)], 30, id="behind in the first run"),
        pytest.param([-1], [IN_2000, *days(0)], 31, id="trashed in 2000"),
        pytest.param([-1], [-60, *days(0)], 31, id="trashed two months behind"),
        pytest.param([], [*range(25), -60, *days(25)], 31, id="behind once"),
        pytest.param([-1], [at for day in days(0) for at in (-TODAY, day)], 31, id="1970 at each start"),
    ],
)
def test_a_file_goes_after_thirty_days_that_have_really_passed(before, after, day):
    assert day_it_goes(before, after) == day


@pytest.mark.parametrize("kept", [0.01, 1, 7])
def test_a_short_time_in_the_trash_survives_a_jump_too(kept):
    assert day_it_goes([], [0, *hours_from(AHEAD)], kept) is None
    assert day_it_goes([], days(0), kept) == max(kept, 3) + 1


def test_the_record_does_not_grow_with_time():
    checks = [Check(0, ["gone"])]
    for day in range(1, 100):
        checks = with_check(checks, day * DAY, [])
    assert len(checks) < 10


def check(device, *days):
    for day in days:
        expire(Folder(device.config), local_now() + timedelta(days=day))


@pytest.fixture
def kept(alone):
    """A trashed file and an archived transcript, dated by a clock that said 2000."""
    long_ago = local_now() + timedelta(days=IN_2000)
    paths = [f"{trash_folder(long_ago)}/notes/x.md", "inbox/archive/2000-01-01.md"]
    for path in (*paths, *FOREIGN):
        alone.write(path, TRANSCRIPT)
        os.utime(alone.dir / path, (0, long_ago.timestamp()))
    return paths


@pytest.mark.parametrize(("keep_days", "at_first", "at_last"), [(30, 0, 2), (7, 1, 2), (0, 0, 1)])
def test_only_our_files_expire_each_after_its_own_time(alone, kept, keep_days, at_first, at_last):
    alone.configure(trash={"keepDays": keep_days})
    check(alone, AHEAD, *range(0, 29, 7))
    assert [alone.read(path) for path in kept].count(None) == at_first
    check(alone, 35, 42)
    assert [alone.read(path) for path in kept].count(None) == at_last
    assert all(map(alone.read, FOREIGN))


@pytest.mark.parametrize("damage", ["", "[]", '{"checks": [["soon", 3]]}'])
def test_with_a_damaged_record_the_count_starts_again(alone, kept, damage):
    check(alone, *range(0, 36, 7))
    alone.write(".memsync/expiry.json", damage)
    check(alone, AHEAD, *range(42, 78, 7))
    assert all(map(alone.read, kept))
    assert "kept for longer" in str(alone.status()["warnings"])
    check(alone, 84)
    assert not any(map(alone.read, kept))


def test_a_transcript_that_takes_an_archived_ones_name_gets_its_own_time(alone, kept):
    check(alone, *range(0, 36, 7))
    alone.write(kept[1], "another")
    check(alone, 42)
    assert [alone.read(path) for path in kept] == [None, "another"]


def test_earlier_versions_go_after_a_week_that_has_really_passed(alone):
    check(alone, 0)
    versions = Versions(Folder(alone.config))
    versions.add("notes/x.md", b"old", b"new")
    check(alone, AHEAD, 1)
    assert versions.paths() == {"notes/x.md"}
    check(alone, 8, 10)
    assert versions.paths() == set()


def test_syncs_under_a_wrong_clock_or_in_another_zone_expire_nothing(laptop):
    need("faketime", "-f", "+0", "true")
    laptop.write("notes/x.md", "the only copy\n")
    laptop.run("forget", "x", "--mode", "delete", prefix=["faketime", "2000-01-01"])
    laptop.run("sync", prefix=["faketime", "-f", "+3y"])
    laptop.run("sync", env={"TZ": "Pacific/Kiritimati"})
    assert laptop.trashed() == {"notes/x.md": ["the only copy\n"]}


def test_a_vaults_notes_do_not_expire_for_the_dates_in_their_names(alone):
    own = dict.fromkeys((".trash/20200101-101500/x.md", "inbox/archive/2020-01-01 trip.md"), "Mine.\n")
    for path, text in own.items():
        alone.write(path, text)
    check(alone, *range(0, 70, 7))
    assert alone.files() == own
