"""Random histories of three or four devices over real git. `make soak` runs five hundred."""

import contextlib
import itertools
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from dsh_memsync.errors import OfflineError
from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.pulse import Pulse
from dsh_memsync.sync.resolve import send_held
from tests.fleet import KEY, TRANSCRIPT, Fleet, note
from tests.killing import die, die_inside_the_next_git, run_with_points

FILES = ("notes/a.md", "notes/b.md", "MEMORY.md", "topics/t.md", "notebook.md")
LINE = re.compile(r"line\d{4}")
SECRET = f"- key: {KEY}\n"
KEPT_HOME = ("private/", "inbox/2026-", ".trash/")

devices = st.integers(0, 11)
files = st.sampled_from((FILES[0], *FILES))
roles = st.sampled_from(["primary", "child"])
points = st.sampled_from(range(90))
# What follows an action: nothing, a cycle, or a cycle with a kill or a person's append at some point of it.
endings = st.one_of(
    st.none(),
    st.just(("whole", 0, 0)),
    st.tuples(st.just("kill"), points, st.just(0)),
    st.tuples(st.just("kill in git"), points, st.integers(0, 12)),
    st.tuples(st.just("append"), points, st.integers(0, 60)),
)


class History(RuleBasedStateMachine):
    def __init__(self, root, tally):
        super().__init__()
        self.fleet, self.tally = Fleet(Path(tempfile.mkdtemp(dir=root))), tally
        self.devices, self.wanted, self.drops = [], set(), set()
        self.numbers = itertools.count()

    @initialize(others=st.lists(roles, min_size=1, max_size=2), tracks_index=st.booleans())
    def join(self, others, tracks_index):
        for number, role in enumerate(["primary", "child", *others]):
            # Each has its own way to the remote, so that it can go offline alone.
            (link := self.fleet.root / f"link{number}.git").symlink_to(self.fleet.remote)
            tracking = tracks_index or "auto"
            device = self.fleet.device(
                f"d{number}", sync=False, role=role, remote=str(link), trackIndex=tracking
            )
            if number == 0:
                device.write(FILES[0], note("A", "".join(self.new_line() for _ in range(3)).strip()))
            device.sync()
            self.devices.append(device)

    def new_line(self):
        self.wanted.add(name := f"line{next(self.numbers):04}")
        return f"- {name}\n"

    def pick(self, number):
        return self.devices[number % len(self.devices)]

    def place(self, device, path):
        archived = path.replace("notes/", "notes/archive/")
        return archived if device.read(path) is None and device.read(archived) is not None else path

    def add(self, device, path, text):
        path = self.place(device, path)
        (device.dir / path).parent.mkdir(parents=True, exist_ok=True)
        device.append(path, text)

    @rule(who=devices, path=files, then=endings)
    def append(self, who, path, then):
        self.add(self.pick(who), path, self.new_line())
        self.end(self.pick(who), then)

    @rule(
        who=devices,
        path=files,
        at=st.integers(0, 5),
        how=st.sampled_from(["replace", "insert", "cut"]),
        then=endings,
    )
    def edit(self, who, path, at, how, then):
        device = self.pick(who)
        lines = (device.read(path := self.place(device, path)) or "").splitlines(keepends=True)
        if ours := [number for number, line in enumerate(lines) if LINE.search(line)]:
            at = ours[at % len(ours)]
            self.wanted -= set() if how == "insert" else set(LINE.findall(lines[at]))
            lines[at : at + (how != "insert")] = [] if how == "cut" else [self.new_line()]
            device.write(path, "".join(lines))
        self.end(device, then)

    @rule(who=devices, path=files, archives=st.booleans(), then=endings)
    def delete_or_archive(self, who, path, archives, then):
        device = self.pick(who)
        archived, at = path.replace("notes/", "notes/archive/"), self.place(device, path)
        if (text := device.read(at)) is not None and not archives:
            self.wanted -= set(LINE.findall(text))
            device.delete(at)
        elif text is not None and device.read(to := archived if at == path else path) is None:
            device.move(at, to)
        self.end(device, then)

    @rule(who=devices, how=st.sampled_from(["tool", "typed", "note"]), then=endings)
    def write(self, who, how, then):
        device, line = self.pick(who), self.new_line()
        if how == "note" and device.config.writes_everything:
            device.save(f"Note {line[-5:-1]}", line)
        else:
            self.drops.update(LINE.findall(line))
            if how == "typed" and device.read("inbox/idea.md") is None:
                device.write("inbox/idea.md", line)
            else:
                device.call("memory_inbox", title="A drop", content=line)
        self.end(device, then)

    @rule(who=devices, path=files, then=endings)
    def write_what_is_private(self, who, path, then):
        device = self.pick(who)
        device.write("private/diary.md", TRANSCRIPT)
        device.write("inbox/2026-01-01.md", TRANSCRIPT)
        self.add(device, path, SECRET)
        self.end(device, then)

    @rule(who=devices, role=st.none() | roles, then=endings)
    def change_role_or_network(self, who, role, then):
        device = self.pick(who)
        link = Path(device.settings["remote"])
        if role:
            device.configure(role=role)
        else:
            link.unlink() if link.is_symlink() else link.symlink_to(self.fleet.remote)
        self.end(device, then)

    def end(self, device, ending):
        if ending is None:
            return
        how, point, extra = ending
        line, done = self.new_line() if how == "append" else "", device.home / "appended"

        def at_point(at):
            if how == "append" and at == point:
                self.add(device, FILES[0], line)
                done.touch()
            elif (how == "kill" and at == point) or (how == "append" and extra and at == point + extra):
                die()
            elif how == "kill in git" and at == point:
                die_inside_the_next_git(extra)

        with self.watching_the_push(device):
            self.tally["kills"] += run_with_points(device.sync, at_point)
        if line and not done.exists():
            self.add(device, FILES[0], line)
        done.unlink(missing_ok=True)

    @contextlib.contextmanager
    def watching_the_push(self, device):
        before = (self.fleet.remote / "refs/heads/main").read_text().strip()
        yield
        self.tally["cycles"] += 1
        if not device.config.writes_everything:
            changes = self.fleet.git(
                "log", "-m", "--no-renames", "--name-only", "--format=", f"{before}..HEAD"
            )
            assert all(re.fullmatch(r"inbox/[^/]+\.md", path) for path in changes.splitlines() if path), (
                changes
            )
            net = self.fleet.git("diff", "--no-renames", "--name-status", before, "HEAD")
            assert all(row.startswith("A") for row in net.splitlines()), net

    def sync(self, device):
        with self.watching_the_push(device), contextlib.suppress(OfflineError):
            return device.sync().did_something

    def synced(self, device):
        return {path: text for path, text in device.files().items() if not path.startswith(KEPT_HOME)}

    def settle(self):
        """The people take their secrets out, and send what a child holds."""
        if not any(device.config.writes_everything for device in self.devices):
            self.devices[0].configure(role="primary")
        for device in self.devices:
            if not (link := Path(device.settings["remote"])).is_symlink():
                link.symlink_to(self.fleet.remote)
            self.sync(device)
            self.sync(device)
            for path, text in self.synced(device).items():
                if KEY in text:
                    rest = "".join(line for line in text.splitlines(keepends=True) if KEY not in line)
                    device.write(path, rest) if LINE.search(rest) else device.delete(path)
            send_held(Folder(device.config), None, Pulse())
        for _ in range(4):
            if not sum(map(self.sync, self.devices)):
                return
        pytest.fail("one more cycle still makes a commit")

    def teardown(self):
        if self.devices:
            self.settle()
            self.check()
        shutil.rmtree(self.fleet.root)

    def check(self):
        first, *others = map(self.synced, self.devices)
        lost = self.wanted - set(
            LINE.findall("".join(t for p, t in first.items() if not p.startswith("inbox/")))
        )
        self.tally.update({"histories": 1, "lines kept": len(self.wanted - lost), "lines lost": len(lost)})
        assert not lost
        assert all(files == first for files in others)
        for drop in self.drops:
            assert (
                len([path for path, text in first.items() if path.startswith("notes/") and drop in text]) == 1
            )
        for device in self.devices:
            assert (device.head, device.held()) == (self.fleet.git("rev-parse", "HEAD"), {})
        for repository in (self.fleet, *self.devices):
            stored = repository.git("cat-file", "--batch-all-objects", "--batch")
            assert not any(text in stored for text in (KEY, "diagnosis", "<<<<<<<"))


@pytest.mark.parametrize(
    ("number", "histories"),
    [(0, 3), (1, 3), *(pytest.param(number, 25, marks=pytest.mark.soak) for number in range(100, 120))],
)
def test_any_history_converges_and_loses_and_leaks_nothing(tmp_path, record_property, number, histories):
    tally = Counter()
    # A kill inside git lands by the clock, so a history cannot be replayed exactly, or shrunk.
    options = settings(
        max_examples=histories,
        stateful_step_count=30,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(number)(lambda: History(tmp_path, tally)), settings=options)
    finally:
        record_property("random histories", dict(tally))
