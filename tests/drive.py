"""A real drive for a device's folder, mounted where only that device's commands see it."""

import contextlib
import subprocess
from pathlib import Path

from tests.fleet import need


class Drive:
    def __init__(self, device, namespace):
        self._enter = ["nsenter", "--mount", f"--target={namespace}"]
        self._point = device.dir
        self._point.mkdir(parents=True)
        device.prefix = self._enter
        device.dir = Path(f"/proc/{namespace}/root{self._point}")

    def run(self, *words):
        subprocess.run([*self._enter, *map(str, words), self._point], check=True, capture_output=True)


@contextlib.contextmanager
def drive_for(device):
    """Nothing is mounted yet. Use the device through `run` and `start`."""
    need("unshare", "--mount", "true")
    holder = ["unshare", "--mount", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace:
        namespace.stdout.readline()
        drive = Drive(device, namespace.pid)
        try:
            yield drive
        finally:
            with contextlib.suppress(subprocess.CalledProcessError):
                drive.run("umount", "--lazy")
