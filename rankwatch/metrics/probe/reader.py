"""Reading one rank's records as its file grows."""

import json
import os
from collections import deque
from collections.abc import Sequence
from typing import TypeVar, cast

from rankwatch.metrics.probe.records import KINDS, Batch, Record, Step, Values
from rankwatch.metrics.probe.source import CountedPace, ProbeSource
from rankwatch.typed_json import from_json

R = TypeVar("R", bound=Record)

_PIECE = 1 << 18  # The writer refuses a longer record.


def parse(line: bytes) -> Record | None:
    """None for a line that was cut off, and for a kind that this version does not know."""
    try:
        document = json.loads(line)
        return from_json(document, KINDS[document["kind"]])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


class ProbeReader:
    def __init__(self, path: str, rank: int) -> None:
        self.path, self.rank = path, rank
        self.offset = 0
        self.source, self.counted = ProbeSource(rank), CountedPace(rank)
        self.progress = 0
        """Grows as the rank gets on."""
        self.active_at: float | None = None
        """When it last made a step or read a batch, on its node's monotonic clock."""
        self._records: dict[type[Record], deque[Record]] = {}

    def records(self, kind: type[R]) -> Sequence[R]:
        """The latest `kind.KEPT`, oldest first."""
        return cast(Sequence[R], self._records.get(kind, ()))

    def latest(self, kind: type[R]) -> R | None:
        records = self.records(kind)
        return records[-1] if records else None

    def read(self) -> bool:
        """Take in a piece of what is new. Returns whether there was any."""
        try:
            if os.stat(self.path).st_size <= self.offset:
                return False
            with open(self.path, "rb", 0) as file:
                data = os.pread(file.fileno(), _PIECE, self.offset)
        except OSError:
            return False
        lines, newline, _ = data.rpartition(b"\n")
        if not newline and len(data) < _PIECE:
            return False  # The rest of the line is on its way.
        self.offset += len(lines) + 1 if newline else len(data)
        for line in lines.split(b"\n"):
            if record := parse(line):
                self.take(record)
        return True

    def take(self, record: Record) -> None:
        kind = type(record)
        if kind not in self._records:
            self._records[kind] = deque(maxlen=kind.KEPT)
        self._records[kind].append(record)
        if isinstance(record, Step | Batch):
            self.active_at = max(record.clock, self.active_at or 0)
        if isinstance(record, Step):
            (self.counted if record.counted else self.source).take_step(record)
            self.progress += 1
        elif isinstance(record, Values):
            self.source.take_values(record)
            # Beside steps, values prove nothing: a thread may go on logging the GPU's heat in a hung job.
            self.progress += Step not in self._records
