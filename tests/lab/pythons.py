"""Finding the oldest Python that nodes may have."""

import functools
import os
import shutil
import subprocess
from pathlib import Path


@functools.cache
def python36():
    """The path of a real Python 3.6, or None."""
    installed = Path.home().glob(".pyenv/versions/3.6*/bin/python")
    for candidate in filter(None, (os.environ.get("PYTHON36"), shutil.which("python3.6"), *installed)):
        code = "import sys; assert sys.version_info[:2] == (3, 6); print(sys.executable)"
        asked = subprocess.run([candidate, "-c", code], capture_output=True, text=True)
        if asked.returncode == 0:  # A pyenv shim can be on the PATH and not work.
            return Path(asked.stdout.strip())
    return None
