"""Show which rank is slow, in which phase, and what it costs.

A SOURCE is a folder of Trace.* files, HOST:FOLDER, or a run that was started with --trace.
A folder named perf-HOST-NODES-PPN-BATCH-SAMPLES describes its run; for any other, the flags do.
On a terminal it opens the charts, and prints the figures when you leave.
"""

import argparse
import asyncio
import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from rankwatch.api.results import RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.cli import output
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.plain.trace_text import print_traces
from rankwatch.cli.prompter import client_for
from rankwatch.diagnosis.imbalance.charts import Order
from rankwatch.diagnosis.imbalance.layout import Layout, from_name
from rankwatch.diagnosis.imbalance.report import Imbalance
from rankwatch.errors import InputError
from rankwatch.external.traces import AttemptTrace, TraceFolder, write_charts
from rankwatch.hosts.ranges import fold

EXAMPLES = [
    "rankwatch trace last",
    "rankwatch trace perf-skl01-* --out charts",
    "rankwatch trace login:traces/resnet --batch 64 --json",
]
_REMOTE = re.compile(r"((?:[^/:@]+@)?(?:\[[0-9a-fA-F:]+\]|[^/:]+)):(.*)", re.DOTALL)


class _Trace(Protocol):
    layout: Layout

    def refresh(self) -> Imbalance: ...


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="DIR, HOST:DIR or RUN")
    parser.add_argument("--csv", action="store_true", help="print the figures as CSV, a row for each source")
    parser.add_argument("--text", action="store_true", help="print the figures, and open no screen")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write the five charts there, as SVG")
    parser.add_argument("--by-host", action="store_true", help="chart many ranks by host, not worst first")
    parser.add_argument("--attempt", type=_count, metavar="N", help="of a run (default: the latest)")
    add_transport_flag(parser)
    parser.add_argument("--read-only", action="store_true", help="remove the screen's actions")
    known = parser.add_argument_group("what the folder's name does not say, or says wrongly")
    known.add_argument("--batch", type=_count, metavar="N", help="samples in one rank's batch")
    known.add_argument("--samples", type=_count, metavar="N", help="samples in the whole run")
    known.add_argument("--nodes", type=_count, metavar="N")
    known.add_argument("--ppn", type=_count, metavar="N", help="ranks per node")
    known.add_argument("--ranks", type=_count, metavar="N", help="how many ranks have rows")
    known.add_argument("--arch", metavar="NAME", help="a label for the machines, such as SKL")


def run(args: argparse.Namespace) -> int:
    if args.csv and args.json:
        raise InputError("Give --csv or --json, not both.")
    traces = [_open(source, args) for source in args.sources]
    is_ambiguous = len({trace.layout.name for trace in traces}) < len(traces)
    for trace, source in zip(traces, args.sources, strict=True):
        trace.layout = _with_flags(replace(trace.layout, name=source) if is_ambiguous else trace.layout, args)

    def analyse() -> list[Imbalance]:
        return [trace.refresh() for trace in traces]

    runs = analyse()
    order: Order = "host" if args.by_host else "worst"
    if args.out:
        output.say(f"Wrote {write_charts(runs, args.out, order)} charts to {args.out}.")
    elif output.is_interactive() and not (args.json or args.csv or args.text):
        from rankwatch.tui.screens.trace import TraceApp

        TraceApp(analyse, order, args.read_only).run()
        runs = analyse()
    print_traces(runs, args.json, args.csv)
    return 0


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _open(source: str, args: argparse.Namespace) -> _Trace:
    path = Path(os.path.expanduser(source))
    if source and os.path.isdir(path):
        return TraceFolder(path)
    if remote := not os.path.exists(path) and _REMOTE.fullmatch(source):
        return _fetch(remote[1], remote[2], args.transport)
    try:
        run = client_for().run(source)
    except InputError as error:
        if os.path.isfile(path):
            raise InputError(f"{source} is a file. Give the folder of the Trace.* files: {path.parent}") from None
        raise InputError(f"There is no folder {source}. {'Check the path.' if '/' in source else error}") from None
    _catch_up(run)
    return AttemptTrace(run.stored, run.stored.attempt(args.attempt))


def _catch_up(run: AsyncRun) -> None:
    async def refresh() -> RunStatus:
        async with run:
            return await run.status()

    view = asyncio.run(refresh())
    if silent := [host.name for host in view.hosts if not host.reachable and not view.finished]:
        output.say(f"No answer from {fold(silent)}: the trace may be out of date.")


def _fetch(spec: str, folder: str, transport: Any) -> _Trace:
    from rankwatch.backends.fleet import Fleet
    from rankwatch.backends.transports.choose import make_transport
    from rankwatch.cli.prompter import prompter_for
    from rankwatch.external.remote_traces import FetchedTrace, fetch_table
    from rankwatch.hosts.parse import parse_spec

    async def fetch() -> _Trace:
        async with Fleet(make_transport(transport, os.environ.get("RANKWATCH_SSH_CONFIG"), prompter_for())) as fleet:
            table = await fetch_table(fleet, parse_spec(spec, "HOST:DIR"), folder)
        return FetchedTrace(table, from_name(PurePosixPath(folder).name or spec))

    return asyncio.run(fetch())


def _with_flags(layout: Layout, args: argparse.Namespace) -> Layout:
    names = ("arch", "nodes", "ppn", "batch", "samples")
    layout = replace(layout, **{name: getattr(args, name) for name in names if getattr(args, name)})
    shaped = layout.nodes and layout.ppn and layout.nodes * layout.ppn
    if args.ranks and shaped and args.ranks != shaped:
        if args.nodes and args.ppn:
            raise InputError(f"--nodes {args.nodes} times --ppn {args.ppn} is not --ranks {args.ranks}. Drop one.")
        return replace(layout, nodes=args.nodes, ppn=args.ppn, ranks=args.ranks)
    return replace(layout, ranks=args.ranks or shaped or layout.ranks)
