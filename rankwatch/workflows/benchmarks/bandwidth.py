"""Reads the bandwidth benchmark's logs, the old script's too, and compares its hosts."""

import math
import re
from collections.abc import Mapping
from statistics import median

from msgspec import Struct
from msgspec.structs import asdict

from rankwatch.structs import replace
from rankwatch.typed_json import Document
from rankwatch.workflows.benchmarks.device import device_in

SLOW_SHARE = 0.8  # of the other hosts' median rate
_NUMBER = r"(-?\d{1,20}(?:\.\d+)?|-?nan|inf)"
_ARRAYS = re.compile(rf"num of arrays = (\d{{1,9}}), total size = {_NUMBER} MB")
_ITERATION = re.compile(rf"\biter (\d{{1,12}}), {_NUMBER} sec, {_NUMBER} GB/sec per gpu, error {_NUMBER}")
_STORE = re.compile(r"\b(?:kvstore = |kv_store=')(\w+)")
_UNCHECKED = re.compile(r"the result is not checked: (.+)")


class Iteration(Struct, frozen=True):
    iter: int
    seconds: float
    gb_per_s: float
    error: float  # -1 where it was not checked


class BandwidthLog(Struct, frozen=True):
    """What one worker has logged so far."""

    device: str | None = None
    kvstore: str | None = None
    arrays: int | None = None
    size_mb: float | None = None
    unchecked: str | None = None  # why there is no error figure
    iterations: tuple[Iteration, ...] = ()

    def wire_rate(self, seconds: float) -> float | None:
        """GB/s that a worker sends and receives. Only a dist_* store has a wire."""
        if self.size_mb and seconds > 0 and (self.kvstore or "").startswith("dist"):
            return 2 * self.size_mb / seconds / 1000
        return None

    @property
    def median_wire_rate(self) -> float | None:
        return self.wire_rate(median(step.seconds for step in self.iterations)) if self.iterations else None

    @property
    def worst_error(self) -> float | None:
        errors = [step.error for step in self.iterations if step.error != -1]
        return math.nan if any(map(math.isnan, errors)) else max(errors, default=None)


class HostRate(Struct, frozen=True):
    host: str
    wire_gb_per_s: float | None  # unknown until each of its workers has reported
    slow: bool


def read_log(text: str, earlier: BandwidthLog | None = None) -> BandwidthLog:
    """Read a whole log so far, or pass `earlier` and the whole lines since. A last line with no end is left out."""
    log = earlier or BandwidthLog()
    iterations = list(log.iterations)
    for line in text.split("\n")[:-1]:
        if found := _ITERATION.search(line):
            iterations.append(Iteration(int(found[1]), float(found[2]), float(found[3]), float(found[4])))
        elif found := _ARRAYS.search(line):
            log = replace(log, arrays=int(found[1]), size_mb=float(found[2]))
        elif found := _STORE.search(line):
            log = replace(log, kvstore=found[1])
        elif device := device_in(line):
            log = replace(log, device=device)
        elif found := _UNCHECKED.search(line):
            log = replace(log, unchecked=found[1].strip())
    return replace(log, iterations=tuple(iterations))


def host_rates(logs: Mapping[int, BandwidthLog], hosts: Mapping[int, str]) -> list[HostRate]:
    """Each host's rate over the wire: the sum over its workers. `hosts` gives every rank's host."""
    by_host: dict[str, list[float | None]] = {}
    for rank, host in sorted(hosts.items()):
        by_host.setdefault(host, []).append(logs[rank].median_wire_rate if rank in logs else None)
    totals = {host: sum(filter(None, rates)) for host, rates in by_host.items() if all(rates)}
    # Compared per worker, since a host with fewer workers moves less without being slow.
    per_worker = {host: total / len(by_host[host]) for host, total in totals.items()}

    def is_slow(host: str) -> bool:
        others = [rate for other, rate in per_worker.items() if other != host]
        return host in per_worker and bool(others) and per_worker[host] < SLOW_SHARE * median(others)

    return [HostRate(host, totals.get(host), is_slow(host)) for host in by_host]


def as_json(logs: Mapping[int, BandwidthLog], hosts: Mapping[int, str]) -> Document:
    def one(rank: int) -> Document:
        log = logs.get(rank, BandwidthLog())
        steps = [asdict(step) | {"wire_gb_per_s": log.wire_rate(step.seconds)} for step in log.iterations]
        return asdict(log) | {"iterations": steps}

    return one(0) | {
        "ranks": [{"rank": rank, "host": host} | one(rank) for rank, host in sorted(hosts.items())],
        "hosts": [asdict(rate) for rate in host_rates(logs, hosts)],
    }
