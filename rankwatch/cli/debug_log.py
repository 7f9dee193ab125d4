"""The debug log, for bug reports. It is off unless asked for, and never holds the values of variables."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rankwatch import __version__

VARIABLE = "RANKWATCH_DEBUG_LOG"


@contextmanager
def recording(path: str | None, command: str) -> Iterator[None]:
    """Around a command. Only its name is recorded, since its arguments may hold secrets."""
    if not (path := path or os.environ.get(VARIABLE)):
        yield
        return
    import logging

    # A supervisor inherits the variable, and so writes to the same file.
    os.environ[VARIABLE] = os.path.abspath(path)
    os.close(os.open(path, os.O_CREAT | os.O_APPEND, 0o600))
    logging.basicConfig(filename=path, level=logging.INFO, format="%(asctime)s %(process)d %(name)s: %(message)s")
    log = logging.getLogger("rankwatch")
    log.setLevel(logging.DEBUG)
    log.info("%s: version %s, Python %s, %s", command, __version__, sys.version.split()[0], sys.platform)
    try:
        yield
    except Exception:
        log.exception("%s failed", command)
        raise
    log.info("%s is done", command)
