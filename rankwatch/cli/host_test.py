"""`rankwatch hosts test`."""

import argparse
import asyncio

from rankwatch.api import load_test
from rankwatch.api.hosts import Connections
from rankwatch.api.load_test import Cell, LoadReport
from rankwatch.cli import output
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job

_WIDEST_MATRIX = 16


def run_host_test(args: argparse.Namespace, job: Job) -> int:
    subnet = None if args.subnet is None else load_test.read_subnet(args.subnet)
    # The question is asked between two turns of the loop, so that Ctrl-C ends it at once.
    with asyncio.Runner() as runner, Progress() as progress:
        connections = Connections(args.transport, prompter_for(progress))
        try:
            hosts = runner.run(load_test.gather_hosts(connections, job.hosts, subnet))
            warning = load_test.busy_warning(hosts, args.all_reduce)
            if warning and not output.confirm(f"{warning} Test anyway?", args.yes):
                raise RankwatchError("Nothing was tested.")
            test = load_test.load_test(connections, hosts, job, args.all_reduce, lambda step, _: progress(step))
            report = runner.run(test)
        finally:
            runner.run(connections.close())
    if args.json:
        output.print_json(report.to_json())
    else:
        _show(report)
    return 1 if report.suspects else 0


def _marked(cell: Cell | None) -> str | None:
    return None if cell is None else f"{cell.text} !" if cell.is_poor else cell.text


def _show(report: LoadReport) -> None:
    names = [host.name for host in report.hosts]
    if len(names) <= _WIDEST_MATRIX:
        for measure in load_test.link_measures(report):
            cells = load_test.matrix(report, measure)
            output.show(f"{measure.name} in {measure.unit}, from each row to each column")
            output.show_table(["", *names], ([row, *(_marked(cells.get((row, to))) for to in names)] for row in names))
            output.show()
    table = load_test.host_table(report)
    rows = (
        [host.name, host.address, *(_marked(column[host.name]) for column in table.values())] for host in report.hosts
    )
    output.show_table(["host", "address", *table], rows)
    output.show()
    output.show(load_test.summary(report))
    for line in (*(f"{suspect.host}: {suspect.reason}" for suspect in report.suspects), *report.notes):
        output.show(line)
