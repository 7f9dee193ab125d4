"""Traces in folders: here, on another host, or in a run's store."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rankwatch.analysis.imbalance.layout import from_name
from rankwatch.analysis.imbalance.report import Imbalance, NoBatches, analyse
from rankwatch.errors import InputError
from rankwatch.logs.traces import Table, TraceReader, tabulate

PREFIX = "Trace."
_PIECE = 4 << 20
_OVERLAP = 256


@dataclass
class _FollowedFile:
    reader: TraceReader
    stamp: tuple[int, int, int] | None = None
    offset: int = 0
    last_bytes: bytes = b""


class TraceFolder:
    """A folder of `Trace.*` files that may still be growing. Use it from one thread at a time."""

    def __init__(
        self,
        path: Path,
        expected_ranks: int | None = None,
        hosts: Mapping[int, str] | None = None,
        name: str | None = None,
    ) -> None:
        self.path = path
        layout = from_name(name or os.path.basename(os.path.abspath(path)))
        self.layout = replace(layout, ranks=expected_ranks or layout.ranks, hosts=hosts or {})
        self._files: dict[str, _FollowedFile] = {}
        self._analysis: Imbalance | None = None

    def refresh(self) -> Imbalance:
        """Read what was appended. If nothing was, the result is the same object as before.

        Raises NoBatches while no batch is complete, and InputError for a row that cannot be used.
        """
        self._catch_up()
        if self._analysis is None:
            self._analysis = analyse(self._tabulate(), self.layout)
        return self._analysis

    def table(self) -> Table:
        """The rows alone, for a caller with a layout of its own."""
        self._catch_up()
        return self._tabulate()

    def _tabulate(self) -> Table:
        return tabulate(self._files[name].reader for name in sorted(self._files))

    def _catch_up(self) -> None:
        try:
            found = {entry.name: entry.stat() for entry in self._entries()}
            for name in self._files.keys() - found.keys():
                del self._files[name]
                self._analysis = None
            for name, status in sorted(found.items()):
                self._follow(name, (status.st_ino, status.st_size, status.st_mtime_ns))
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
        if not found:
            raise NoBatches(f"There are no {PREFIX}* files in {self.path}. Give the folder that holds them.")

    def _entries(self) -> list[os.DirEntry[str]]:
        if not self.path.exists():
            return []
        with os.scandir(self.path) as entries:
            return [entry for entry in entries if entry.name.startswith(PREFIX) and entry.is_file()]

    def _follow(self, name: str, stamp: tuple[int, int, int]) -> None:
        if name in self._files and self._files[name].stamp == stamp:
            return
        self._analysis = None
        # It is put back only when all went well, so that a bad row is refused again on the next look.
        followed = self._files.pop(name, None)
        with open(self.path / name, "rb") as file:
            if followed:
                file.seek(followed.offset - len(followed.last_bytes))
            if not followed or file.read(len(followed.last_bytes)) != followed.last_bytes:  # new, or rewritten
                followed = _FollowedFile(TraceReader(str(self.path / name)))
                file.seek(0)
            while piece := file.read(min(_PIECE, max(0, stamp[1] - followed.offset))):
                followed.reader.feed(piece)
                followed.offset += len(piece)
                followed.last_bytes = (followed.last_bytes + piece[-_OVERLAP:])[-_OVERLAP:]
        followed.stamp = stamp
        self._files[name] = followed
