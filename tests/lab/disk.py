"""A small disk that can fill."""

import contextlib
import errno
import subprocess
from pathlib import Path

from tests.lab import mounts


class SmallDisk:
    """A tmpfs on a folder of the test's own. Make it before a Lab that is to see it."""

    def __init__(self, folder, megabytes=4):
        self.path = Path(folder).resolve()
        self._size = f"size={megabytes}m"
        self._ballast = self.path / "ballast"

    @staticmethod
    def obstacle():
        """Why there can be none here; None if there can."""
        return None if mounts.can_unshare("--mount") else "mounting a small disk needs root"

    def __enter__(self):
        self.path.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", self._size, "lab", self.path], check=True)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def fill(self):
        with self._ballast.open("ab", buffering=0) as file, _until_full():
            while True:
                file.write(bytes(1 << 16))

    def free(self):
        self._ballast.unlink()


@contextlib.contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
