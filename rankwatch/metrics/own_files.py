"""The stored copies of the files in which an attempt wrote its metrics, read as they grow."""

import contextlib
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence

from rankwatch.backends.agent.metric_files import is_events, natural_order
from rankwatch.metrics.file_reader import FileReader
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.source import Source
from rankwatch.metrics.structured.event_folders import phase_folder, run_folder
from rankwatch.metrics.structured.scalars import Scalars
from rankwatch.store.attempt import Attempt, MetricsFile

_PIECE = 128 << 10


class _Group:
    """One file, or all the event files of a rank, which share their series."""

    def __init__(self, attempt: Attempt, files: Sequence[MetricsFile], rank: int, formats: Formats) -> None:
        paths = [file.path for file in files]
        name = paths[0] if len(paths) == 1 else os.path.commonpath([run_folder(path, paths) for path in paths])
        scalars = Scalars(name, rank, is_one_of_many=len(attempt.plan.workers) > 1)
        self.rank = rank
        self.readers = [FileReader(path, formats, None, scalars, phase_folder(path, paths)) for path in paths]
        self._copies, self._offsets = list(map(attempt.metrics_path, files)), [0] * len(files)
        self._is_warm = False

    def read(self) -> bool:
        for index, copy in enumerate(self._copies):
            with contextlib.suppress(OSError), copy.open("rb", 0) as file:
                if data := os.pread(file.fileno(), _PIECE, self._offsets[index]):
                    self._offsets[index] += len(data)
                    # When the rows of a backlog were written is not known.
                    self.readers[index].feed(data, time.time() if self._is_warm else math.nan)
                    return True
        self._is_warm = True
        return False


class OwnFiles:
    def __init__(self, attempt: Attempt, formats: Formats) -> None:
        self._attempt, self._formats = attempt, formats
        self._files: list[MetricsFile] = []
        self._groups: dict[tuple[MetricsFile, ...], _Group] = {}
        self.progress = 0  # grows with new points

    def of_rank(self, rank: int) -> list[Source]:
        return [group.readers[0] for group in self._groups.values() if group.rank == rank]

    @property
    def ranks(self) -> set[int]:
        """Those that have files."""
        return {group.rank for group in self._groups.values()}

    @property
    def readers(self) -> list[FileReader]:
        return [reader for group in self._groups.values() for reader in group.readers]

    def read(self) -> bool:
        """Take in a piece of what is new. Returns whether there was any."""
        if (files := self._attempt.metrics_files()) != self._files:
            self._regroup(files)
            return True
        before = sum(reader.progress for reader in self.readers)
        has_read = any(group.read() for group in self._groups.values())
        self.progress += before != sum(reader.progress for reader in self.readers)
        return has_read

    def finish(self) -> None:
        for reader in self.readers:
            reader.finish()

    def _regroup(self, files: list[MetricsFile]) -> None:
        grouped: dict[tuple[int, str], list[MetricsFile]] = defaultdict(list)
        for file in sorted(files, key=lambda file: natural_order(file.path)):
            rank = file.rank if 0 <= file.rank < len(self._attempt.plan.workers) else 0
            if is_events(file.path):
                grouped[rank, ""].append(file)
            else:  # Each of a Trainer's checkpoints repeats all that came before.
                grouped[rank, re.sub(r"/checkpoint-\d+/", "/", file.path)] = [file]
        self._files, self._groups = (
            files,
            {
                (key := tuple(members)): self._groups.get(key) or _Group(self._attempt, members, rank, self._formats)
                for (rank, _), members in sorted(grouped.items())
            },
        )
