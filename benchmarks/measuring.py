"""What the parts of `make bench` share: rows, a lab, the load, and timing."""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.lab import Lab, Rankwatch

# A rank that costs next to nothing: one line a second, in MXNet's form, with the time at which it was written.
LIGHT_RANK = [
    "bash",
    "-c",
    r"""exec 3<> <(:); read -t 0.$RANDOM -u 3
    for ((n = 1; ; n++)); do
        printf 'T%s INFO:root:Epoch[0] Batch [%d]\tSpeed: %d.50 samples/sec\tcross-entropy=0.%06d\n' \
            "$EPOCHREALTIME" $n $((900 + RANDOM % 50)) $((900000 / n))
        read -t 1 -u 3
    done""",
]


class Row(NamedTuple):
    """`limit` and `goal` bound the ratio of ours to the peer's, or with no peer, ours. Only the limit must hold."""

    what: str
    unit: str
    ours: float
    limit: float | None = None
    goal: float | None = None
    peer_name: str = ""
    peer: float | None = None

    @property
    def figure(self):
        return self.ours / self.peer if self.peer else self.ours

    @property
    def holds(self):
        return self.limit is None or self.figure <= self.limit


@contextlib.contextmanager
def bench(hosts=1):
    """A lab, and the command line pointed at it."""
    with tempfile.TemporaryDirectory() as name, Lab(Path(name, "lab"), hosts=hosts) as lab:
        with contextlib.closing(Rankwatch(Path(name, "store"), lab.env, Path(name))) as rankwatch:
            yield lab, rankwatch


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def in_turns(repeats, *sides):
    """The median of what each side returns. They take turns, so that a busy moment hits all alike."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def cpu_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cpu_share(processes, wait):
    """Percent of one core that the processes use while `wait` runs."""
    before, began = cpu_s(processes), time.perf_counter()
    wait()
    return 100 * (cpu_s(processes) - before) / (time.perf_counter() - began)


def megabytes(processes):
    return sum(process.memory_info().rss for process in processes) / 1e6


def await_calm():
    """Let what the last trial left, such as a supervisor's logins, finish before the next is timed."""
    os.sync()
    for _ in range(60):
        if psutil.cpu_percent(0.5) < 45:
            return
