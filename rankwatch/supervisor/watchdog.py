"""Bringing back a supervisor that is killed. Its watchdog is a shell that waits for the end of a pipe."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from rankwatch.errors import InputError
from rankwatch.locks import Lock
from rankwatch.supervisor.process import start_unattended

# The supervisor writes the seconds to wait, or `never`. One that is killed writes nothing.
_SCRIPT = 'read -r pause; [ "$pause" = never ] || { sleep "${pause:-0}"; exec "$@"; }'
_AFTER_A_BUG_S, _REPLACE_AFTER_S = 30, 1


@contextlib.asynccontextmanager
async def watchdog(lock: Lock, kind: str, name: str, asks: bool = False) -> AsyncIterator[None]:
    """If this process dies inside the block, another supervisor is started. The lock keeps that from being a second."""
    command = [
        "/bin/sh",
        "-c",
        _SCRIPT,
        "rankwatch-watchdog",
        sys.executable,
        "-m",
        __name__,
        str(lock.path),
        kind,
        name,
        *(["asks"] if asks else []),
    ]
    reading, writing = os.pipe()

    async def keep_one() -> None:
        while True:
            with contextlib.suppress(OSError):
                shell = subprocess.Popen(command, stdin=reading, start_new_session=True)
                while shell.poll() is None:
                    await asyncio.sleep(_REPLACE_AFTER_S)
            await asyncio.sleep(_REPLACE_AFTER_S)

    keeping, pause = asyncio.create_task(keep_one()), str(_AFTER_A_BUG_S)
    try:
        yield
        pause = "never"
    except InputError:  # What it supervised has been removed.
        pause = "never"
        raise
    finally:
        keeping.cancel()
        os.write(writing, f"{pause}\n".encode())
        os.close(writing)
        os.close(reading)


if __name__ == "__main__":
    with contextlib.suppress(FileNotFoundError):
        start_unattended(Lock(Path(sys.argv[1])), sys.argv[2], sys.argv[3], asks="asks" in sys.argv[4:])
