"""Copies of other hosts' logs, kept so that reading one again fetches only what is new."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

from rankwatch import settings
from rankwatch.backends.protocol.files import Files
from rankwatch.execution.mirroring import copy_the_rest, is_continued

_MOST_BYTES, _LONGEST_S = 2 << 30, 7 * 24 * 3600
_IN_USE_S = 600  # Another command may be about to read a copy that is younger.


def _folder() -> Path:
    return settings.home() / "copies"


async def fetch(files: Files, path: str, spare: Path) -> Path:
    """Returns the copy. It is `spare` if none can be kept, as in a home folder that is over its quota."""
    copy = _folder() / hashlib.sha256(os.fsencode(f"{files.host.label}:{path}")).hexdigest()[:32]
    try:
        copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not await is_continued(files, path, copy):
            copy.unlink(missing_ok=True)
        await copy_the_rest(files, path, copy)
        copy.touch()
    except OSError:
        with contextlib.suppress(OSError):
            copy.unlink()
        await copy_the_rest(files, path, copy := spare)
    return copy


def tidy(used: list[str]) -> None:
    """Delete old copies, and the least recently used of too many. `used` are those that we are done with."""
    with contextlib.suppress(OSError):
        room = _MOST_BYTES
        for entry in sorted(os.scandir(_folder()), key=lambda entry: -entry.stat().st_mtime):
            size, age_s = entry.stat().st_size, time.time() - entry.stat().st_mtime
            if (size > room or age_s > _LONGEST_S) and (entry.path in used or age_s > _IN_USE_S):
                os.unlink(entry.path)
            else:
                room -= size
