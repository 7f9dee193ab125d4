"""Which figures are well below the rest, and whose fault that is."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from rankwatch.execution.load_test.results import HostFigures, HostSuspect, LinkFigures
from rankwatch.hosts.ranges import fold

Row = TypeVar("Row")


class Measure(Struct, Generic[Row], frozen=True):
    name: str
    unit: str
    value: Callable[[Row], float | None]
    error: Callable[[Row], str | None] = lambda _: None
    factor: float = 2  # how many times worse than typical is poor
    lower_is_better: bool = False
    slack: float = 0  # a smaller difference is never poor

    def typical(self, rows: Iterable[Row]) -> float | None:
        """The better quartile. The median will not do: one bad host of three spoils two thirds of the links."""
        values = sorted(self._values(rows), reverse=self.lower_is_better)
        return values[math.ceil(0.75 * (len(values) - 1))] if values else None

    def median(self, rows: Iterable[Row]) -> float | None:
        return statistics.median(values) if (values := self._values(rows)) else None

    def poor(self, rows: Sequence[Row]) -> list[Row]:
        """Those that failed, or are well below the rest."""
        typical = self.typical(rows)
        return [row for row in rows if self.error(row) or self._is_poor(self.value(row), typical)]

    def describe(self, rows: Sequence[Row], typical: float | None) -> str:
        if (value := self.median(rows)) is None:
            return f"failed ({self.error(rows[0])})"
        return f"is {figure(value)} {self.unit}, where {figure(typical)} is typical"

    def _values(self, rows: Iterable[Row]) -> list[float]:
        return [value for value in map(self.value, rows) if value is not None]

    def _is_poor(self, value: float | None, typical: float | None) -> bool:
        if value is None or typical is None or abs(value - typical) <= self.slack:
            return False
        return value > typical * self.factor if self.lower_is_better else value * self.factor < typical


THROUGHPUT = Measure[LinkFigures]("throughput", "GB/s", lambda link: link.gb_per_s, lambda link: link.error)
LATENCY = Measure[LinkFigures]("latency", "ms", lambda link: link.latency_ms, factor=4, lower_is_better=True, slack=1)
ALL_REDUCE = Measure[LinkFigures](
    "all-reduce", "GB/s", lambda link: link.all_reduce_gb_per_s, lambda link: link.all_reduce_error
)
CPU = Measure[HostFigures]("CPU speed", "MB/s", lambda host: host.cpu_mb_per_s)
DISK = Measure[HostFigures]("disk speed", "MB/s", lambda host: host.disk_mb_per_s, lambda host: host.disk_error, 4)
LINK_MEASURES = (THROUGHPUT, LATENCY, ALL_REDUCE)


def figure(value: float | None) -> str:
    """Three digits at most: a measurement of a moment has no more."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def comparable(links: Iterable[LinkFigures]) -> list[LinkFigures]:
    return [link for link in links if not link.same_machine or link.error or link.all_reduce_error]


def find_suspects(links: Sequence[LinkFigures], hosts: Sequence[HostFigures]) -> tuple[HostSuspect, ...]:
    """Hosts that are at fault themselves come first; then those with a poor link that neither end explains."""
    own = [(host.name, host.error) for host in hosts if host.error]
    unexplained: list[tuple[str, str]] = []
    for link_measure in LINK_MEASURES:
        blamed, left = _judge_links(link_measure, comparable(links))
        own += blamed
        unexplained += left
    for measure in (CPU, DISK):
        typical = measure.typical(hosts)
        own += [(host.name, f"its {measure.name} {measure.describe([host], typical)}") for host in measure.poor(hosts)]
    reasons = defaultdict(list)
    for host, reason in own + unexplained:
        reasons[host].append(reason)
    return tuple(HostSuspect(host, "; ".join(found)) for host, found in reasons.items())


def _judge_links(
    measure: Measure[LinkFigures], links: Sequence[LinkFigures]
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """A host is at fault if it does poorly with all its partners, two or more, and one does well with another."""
    links = [link for link in links if measure.value(link) is not None or measure.error(link)]
    poor, typical = set(measure.poor(links)), measure.typical(links)
    sent, received = defaultdict(list), defaultdict(list)
    for link in links:
        sent[link.sender].append(link)
        received[link.receiver].append(link)
    sends_well = {link.sender for link in links if link not in poor}
    receives_well = {link.receiver for link in links if link not in poor}

    blamed: list[tuple[str, str]] = []
    explained: set[LinkFigures] = set()
    for host in dict.fromkeys([*sent, *received]):
        outward, inward = sent[host], received[host]
        faults = {}
        if len(outward) > 1 and host not in sends_well and any(link.receiver in receives_well for link in outward):
            faults["to"] = outward
        if len(inward) > 1 and host not in receives_well and any(link.sender in sends_well for link in inward):
            faults["from"] = inward
        if own := [link for found in faults.values() for link in found]:
            partners = len({link.sender for link in own} | {link.receiver for link in own}) - 1
            how = measure.describe(own, typical)
            blamed.append((host, f"its {measure.name} {' and '.join(faults)} all {partners} partners {how}"))
            explained.update(own)

    left = []
    for host, outward in sent.items():
        if own := [link for link in outward if link in poor and link not in explained]:
            partners_named, how = fold(link.receiver for link in own), measure.describe(own, typical)
            left.append(
                (host, f"its {measure.name} to {partners_named} {how}; the fault may be at either end or between")
            )
    return blamed, left
