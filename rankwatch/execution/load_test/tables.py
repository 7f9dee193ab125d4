"""A report as two tables of cells, for the command line and the screen alike."""

from collections import defaultdict
from typing import NamedTuple

from rankwatch.execution.load_test import verdict
from rankwatch.execution.load_test.results import LinkFigures, LoadReport
from rankwatch.execution.load_test.verdict import CPU, DISK, LATENCY, THROUGHPUT, Measure, figure
from rankwatch.text import plural


class Cell(NamedTuple):
    text: str
    is_poor: bool = False
    share: float | None = None  # of the typical figure


def link_measures(report: LoadReport) -> list[Measure[LinkFigures]]:
    """Those for which there is something to show."""
    return [
        measure
        for measure in verdict.LINK_MEASURES
        if any(measure.value(link) is not None or measure.error(link) for link in report.links)
    ]


def matrix(report: LoadReport, measure: Measure[LinkFigures]) -> dict[tuple[str, str], Cell]:
    """By sender and receiver."""
    compared = verdict.comparable(report.links)
    poor, typical = set(measure.poor(compared)), measure.typical(compared or report.links)
    cells = {}
    for link in report.links:
        if measure.error(link):
            cells[link.sender, link.receiver] = Cell("failed", is_poor=True)
        elif (value := measure.value(link)) is not None:
            share = value / typical if typical else None
            cells[link.sender, link.receiver] = Cell(figure(value), link in poor, share)
    return cells


def host_table(report: LoadReport) -> dict[str, dict[str, Cell]]:
    """By heading and host. A figure for a host's links is their median."""
    sent, received = defaultdict(list), defaultdict(list)
    for link in report.links:
        sent[link.sender].append(link)
        received[link.receiver].append(link)
    table = {}
    of_links = [("send", THROUGHPUT, sent), ("receive", THROUGHPUT, received), ("latency", LATENCY, sent)]
    if verdict.ALL_REDUCE in link_measures(report):
        of_links.append(("all-reduce", verdict.ALL_REDUCE, sent))
    for name, measure, links in of_links:
        poor = set(measure.poor(verdict.comparable(report.links)))
        table[f"{name} {measure.unit}"] = {
            host.name: Cell(figure(measure.median(own := links[host.name])), bool(own) and poor.issuperset(own))
            for host in report.hosts
        }
    for name, of_host in (("CPU", CPU), ("disk", DISK)):
        poor_hosts = set(of_host.poor(report.hosts))
        table[f"{name} {of_host.unit}"] = {
            host.name: Cell(figure(of_host.value(host)), host in poor_hosts) for host in report.hosts
        }
    return table


def summary(report: LoadReport) -> str:
    tested = f"{plural(len(report.hosts), 'host')}, {plural(len(report.links), 'link')}"
    if not report.suspects:
        return f"No host is well below the rest ({tested})."
    return f"{plural(len(report.suspects), 'suspect')} among {tested}."
