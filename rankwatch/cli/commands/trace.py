"""Time the phases of each step, and show which rank is slow in which, and what it costs.

A SOURCE is a folder of Trace.* files, HOST:FOLDER, or a run. A live run traces from --start until --stop.
A folder named perf-HOST-NODES-PPN-BATCH-SAMPLES describes its run; for any other, the flags do.
On a terminal it opens the charts, and prints the figures when you leave.
"""

import argparse
import asyncio
import re
import sys
from pathlib import Path

from rankwatch.api.traces import Imbalance, Layout, Order, Trace, open_trace, write_charts
from rankwatch.cli import output
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.plain.trace_text import print_traces
from rankwatch.cli.prompter import client_for, prompter_for
from rankwatch.errors import InputError
from rankwatch.structs import replace

EXAMPLES = [
    "rankwatch trace last --start",
    "rankwatch trace last",
    "rankwatch trace perf-skl01-* --out charts",
    "rankwatch trace login:traces/resnet --batch 64 --json",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="DIR, HOST:DIR or RUN")
    switch = parser.add_mutually_exclusive_group()
    switch.add_argument("--start", action="store_true", help="have a live run begin to trace")
    switch.add_argument("--stop", action="store_true", help="have it stop; the rows so far are kept")
    window = parser.add_mutually_exclusive_group()
    window.add_argument("--last", type=_count, metavar="N", help="judge by the last N batches (default: 200)")
    window.add_argument("--all", dest="last", action="store_const", const=sys.maxsize, help="judge by every batch")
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
    if args.start or args.stop:
        asyncio.run(_switch(args))
        return 0
    traces = asyncio.run(_open_all(args))
    is_ambiguous = len({trace.layout.name for trace in traces}) < len(traces)
    for trace, source in zip(traces, args.sources, strict=True):
        trace.last = args.last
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


async def _switch(args: argparse.Namespace) -> None:
    if len(args.sources) > 1 or args.read_only:
        raise InputError("--start and --stop take one run, and no --read-only.")
    async with client_for().run(args.sources[0]) as run:
        await (run.start_trace() if args.start else run.stop_trace())
    if args.json:
        output.print_json({"id": run.id, "tracing": args.start})
    elif args.start:
        output.show(f"The ranks trace from their next step. `rankwatch trace {run.id}` shows it, and --stop ends it.")
    else:
        output.show(f"The ranks stop tracing at their next step. `rankwatch trace {run.id}` shows what there is.")


async def _open_all(args: argparse.Namespace) -> list[Trace]:
    prompter = prompter_for()
    return [await open_trace(source, prompter, args.transport, args.attempt, output.say) for source in args.sources]


def _with_flags(layout: Layout, args: argparse.Namespace) -> Layout:
    names = ("arch", "nodes", "ppn", "batch", "samples")
    layout = replace(layout, **{name: getattr(args, name) for name in names if getattr(args, name)})
    shaped = layout.nodes and layout.ppn and layout.nodes * layout.ppn
    if args.ranks and shaped and args.ranks != shaped:
        if args.nodes and args.ppn:
            raise InputError(f"--nodes {args.nodes} times --ppn {args.ppn} is not --ranks {args.ranks}. Drop one.")
        return replace(layout, nodes=args.nodes, ppn=args.ppn, ranks=args.ranks)
    return replace(layout, ranks=args.ranks or shaped or layout.ranks)
