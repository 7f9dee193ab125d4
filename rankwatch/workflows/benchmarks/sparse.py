"""Reads the sparse benchmark's logs, and sets its reading, computing and communication side by side."""

import math
import re
from collections.abc import Mapping
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict

from rankwatch.structs import replace
from rankwatch.typed_json import Document
from rankwatch.workflows.benchmarks.device import device_in

PARTS = ("io", "compute", "communication")
_NUMBER = r"(\d{1,20}(?:\.\d+)?(?:e-\d+)?|nan)"
# Every rank writes these lines, whatever --enable-logging-for and --sparse-log-level hide.
_EPOCH = re.compile(rf"result: epoch \d+, ([1-9]\d{{0,11}}) batches, {_NUMBER} sec, accuracy {_NUMBER}")
_TOTAL = re.compile(rf"result: total {_NUMBER} sec")
_PROFILE = re.compile(r"result: profile (.{1,4096}\.json)")


class SparseLog(Struct, frozen=True):
    """What one worker has logged so far."""

    device: str | None = None
    batches: int | None = None  # per epoch
    epoch_seconds: tuple[float, ...] = ()
    accuracy: tuple[float | None, ...] = ()
    total_seconds: float | None = None
    profile: str | None = None  # the profiler's file, on the worker's host

    @property
    def mean_epoch_seconds(self) -> float | None:
        """Epoch 0 warms up, so it counts only where it is the only one."""
        return fmean(self.epoch_seconds[1:] or self.epoch_seconds) if self.epoch_seconds else None

    @property
    def batch_seconds(self) -> float | None:
        return seconds / self.batches if (seconds := self.mean_epoch_seconds) is not None and self.batches else None


class Part(Struct, frozen=True):
    name: str
    batch_seconds: float | None
    share: float | None  # of the whole


def read_log(text: str, earlier: SparseLog | None = None) -> SparseLog:
    """Read a whole log so far, or pass `earlier` and the whole lines since. A last line with no end is left out."""
    log = earlier or SparseLog()
    seconds, accuracy, batches = list(log.epoch_seconds), list(log.accuracy), log.batches
    for line in text.split("\n")[:-1]:
        if found := _EPOCH.search(line):
            batches = int(found[1])
            seconds.append(float(found[2]))
            accuracy.append(None if math.isnan(float(found[3])) else float(found[3]))
        elif found := _TOTAL.search(line):
            log = replace(log, total_seconds=float(found[1]))
        elif found := _PROFILE.search(line):
            log = replace(log, profile=found[1])
        elif device := device_in(line):
            log = replace(log, device=device)
    return replace(log, batches=batches, epoch_seconds=tuple(seconds), accuracy=tuple(accuracy))


def is_result_line(line: str) -> bool:
    """These lines are for rankwatch: leave them out of what is shown."""
    return any(pattern.search(line) for pattern in (_EPOCH, _TOTAL, _PROFILE))


def breakdown(runs: Mapping[str, Mapping[int, SparseLog]], workers: int) -> list[Part]:
    """The slowest rank's time per batch in each of PARTS and in "whole". `runs` holds each one's logs, by rank.

    Per batch, since a repeated batch makes longer epochs. The parts overlap in the whole, so need not add up to it.
    """

    def slowest(name: str) -> float | None:
        seconds = [runs.get(name, {}).get(rank, SparseLog()).batch_seconds for rank in range(workers)]
        return max(filter(None, seconds), default=None) if all(seconds) else None

    times = {name: slowest(name) for name in (*PARTS, "whole")}
    whole = times["whole"]
    return [Part(name, seconds, seconds / whole if seconds and whole else None) for name, seconds in times.items()]


def as_json(logs: Mapping[int, SparseLog], workers: int) -> Document:
    ranks = []
    for rank in range(workers):
        log = logs.get(rank, SparseLog())
        series = {"epoch_seconds": list(log.epoch_seconds), "accuracy": list(log.accuracy)}
        ranks.append({"rank": rank} | asdict(log) | series)
    return {"workers": workers, "ranks": ranks}
