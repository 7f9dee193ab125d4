"""Logs that cannot be followed where they lie, being packed or a pipe. Their text is copied to a plain file here."""

import asyncio
import os
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.tailing import LogReport
from rankwatch.errors import RankwatchError
from rankwatch.external.following.log import FollowedLog
from rankwatch.external.following.sources import HERE, Location, at_hand
from rankwatch.metrics.log_files import GZIP, read_pieces
from rankwatch.metrics.parsing.formats import Formats

_PIECE = 1 << 20
_POLL_S = 0.1


class PipedInput:
    """`cat` copies a pipe to a file. It outlives us, since a job dies when nobody reads its output."""

    def __init__(self, descriptor: int) -> None:
        output, name = tempfile.mkstemp(prefix="rankwatch-input-", suffix=".log")
        self.path = Path(name)
        self._cat = subprocess.Popen(
            ["cat"], stdin=descriptor, stdout=output, stderr=subprocess.DEVNULL, start_new_session=True
        )
        os.close(output)

    @property
    def is_open(self) -> bool:
        return self._cat.poll() is None

    def leave(self) -> str:
        """Returns what to tell the user, if the input goes on."""
        if self.is_open:
            return f"The input goes on into {self.path}. `rankwatch watch {self.path}` returns to it."
        self.path.unlink(missing_ok=True)
        return ""


class CopiedLog(FollowedLog):
    """A packed file, or with `piped`, standard input. Await `follow` to its end."""

    def __init__(
        self, location: Location, formats: Formats, fleet: Fleet, folder: str, piped: PipedInput | None
    ) -> None:
        super().__init__(location, formats, fleet)
        descriptor, name = tempfile.mkstemp(dir=folder)
        os.close(descriptor)
        self.text_location, self._piped = Location(HERE, name), piped

    async def follow(self, share: Callable[[], float]) -> None:
        """`share` gives its part of the memory for points."""
        self._share = share
        try:
            if self._piped:
                await self._follow_pipe(self._piped)
            else:
                async with at_hand(self._fleet, [self.location]) as found:
                    await self._unpack(next(iter(found)))
        except (EOFError, zlib.error):
            self.problem = f"{self.location.name} is cut off or damaged. What comes before the damage was read."
        except RankwatchError as error:
            self.problem = str(error)
        except OSError as error:
            self.problem = (
                f"{self.location.name} cannot be unpacked: {error.strerror}. Set TMPDIR to a folder with room."
            )
        if not self.problem:
            self.reader.finish()
        self.is_warm = self.has_ended = True

    async def _follow_pipe(self, piped: PipedInput) -> None:
        with piped.path.open("rb") as file:
            self.is_warm, self.grew_at = True, time.monotonic()  # A job may print nothing for long.
            if await _is_packed(piped, file):
                self.is_warm = False
                await self._unpack(str(piped.path))
                return
            self.text_location = Location(HERE, str(piped.path))
            while True:
                is_last = not piped.is_open
                await self._read_on(file)
                if is_last:
                    return
                await asyncio.sleep(_POLL_S)

    async def _unpack(self, name: str) -> None:
        pieces = read_pieces(name)
        try:
            with open(self.text_location.path, "wb") as copy:
                while await asyncio.to_thread(_copy_piece, pieces, copy):
                    pass
        except (EOFError, zlib.error):
            await self._read_copy()
            raise
        await self._read_copy()

    async def _read_copy(self) -> None:
        with open(self.text_location.path, "rb") as file:
            await self._read_on(file)

    async def _read_on(self, file: IO[bytes]) -> None:
        while True:
            data, status = file.read(_PIECE), os.fstat(file.fileno())
            left, age_s = status.st_size - file.tell(), time.time() - status.st_mtime
            self.take(LogReport(self.location.path, status.st_size, len(data), left, age_s), data, self._share())
            if not left:
                return
            await asyncio.sleep(0.001)  # The screen's turn.


def _copy_piece(pieces: Iterator[bytes], copy: IO[bytes]) -> bool:
    if (piece := next(pieces, None)) is not None:
        copy.write(piece)
    return piece is not None


async def _is_packed(piped: PipedInput, file: IO[bytes]) -> bool:
    """Waits for the input's first bytes; and if it is packed, for all of it."""
    while piped.is_open and os.pread(file.fileno(), len(GZIP), 0) in (b"", GZIP[:1], GZIP):
        await asyncio.sleep(_POLL_S)
    return os.pread(file.fileno(), len(GZIP), 0) == GZIP
