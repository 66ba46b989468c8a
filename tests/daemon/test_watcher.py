import queue

from dsh_memsync.daemon import watcher
from dsh_memsync.store.folder import Folder


def test_a_remote_that_is_unplugged_while_the_watch_starts_costs_no_events(fleet, pair, monkeypatch):
    laptop, _ = pair
    look = watcher._inode

    def look_then_unplug(path):
        inode = look(path)
        if inode and path.is_relative_to(fleet.remote):
            fleet.go_offline()
        return inode

    monkeypatch.setattr(watcher, "_inode", look_then_unplug)
    hints = queue.SimpleQueue()
    watching = watcher.Watcher(hints.put)
    watching.watch(Folder(laptop.config), fleet.remote)
    monkeypatch.setattr(watcher, "_inode", look)
    try:
        assert watching.problem is None
        laptop.append("notes/x.md", "four\n")
        assert hints.get(timeout=30) is watcher.Hint.CHANGE
        fleet.come_online()
        assert watching.is_stale
    finally:
        watching.stop()
