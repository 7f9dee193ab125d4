"""The debug log, for bug reports. It is off unless asked for, and never holds the values of variables."""

import os
import sys

from rankwatch import __version__

VARIABLE = "RANKWATCH_DEBUG_LOG"


def start(path: str | None) -> None:
    path = path or os.environ.get(VARIABLE)
    if not path:
        return
    import logging

    # A background controller inherits the variable, and so writes to the same file.
    os.environ[VARIABLE] = os.path.abspath(path)
    os.close(os.open(path, os.O_CREAT | os.O_APPEND, 0o600))
    logging.basicConfig(filename=path, level=logging.INFO, format="%(asctime)s %(process)d %(name)s: %(message)s")
    log = logging.getLogger("rankwatch")
    log.setLevel(logging.DEBUG)
    log.info("rankwatch %s, Python %s, %s", __version__, sys.version.split()[0], sys.platform)
