"""Show which rank is slow, in which phase, and what it costs.

A SOURCE is a folder of Trace.* files, HOST:FOLDER, or a run that was started with --trace.
A folder named perf-HOST-NODES-PPN-BATCH-SAMPLES describes its run; for any other, the flags do.
"""

import argparse
import asyncio
import csv
import os
import re
import sys
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from rankwatch.analysis.imbalance.figures import PARTS
from rankwatch.analysis.imbalance.layout import Layout, from_name
from rankwatch.analysis.imbalance.report import Imbalance, analyse
from rankwatch.cli import output
from rankwatch.errors import InputError
from rankwatch.files import write_atomically
from rankwatch.logs.traces import Table
from rankwatch.runs.traces import TraceFolder
from rankwatch.text import csv_cell, number, plural, size

EXAMPLES = [
    "rankwatch trace last",
    "rankwatch trace perf-skl01-* --out charts",
    "rankwatch trace login:traces/resnet --batch 64 --json",
]
_REMOTE = re.compile(r"((?:[^/:@]+@)?(?:\[[0-9a-fA-F:]+\]|[^/:]+)):(.*)", re.DOTALL)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="DIR, HOST:DIR or RUN")
    parser.add_argument("--csv", action="store_true", help="print the figures as CSV, a row for each source")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write the five charts there, as SVG")
    parser.add_argument("--by-host", action="store_true", help="chart many ranks by host, not worst first")
    parser.add_argument("--attempt", type=_count, metavar="N", help="of a run (default: the latest)")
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
    runs = []
    for source in args.sources:
        table, layout = _read(source, args)
        runs.append(analyse(table, _with_flags(layout, args)))
    if len({one.layout.name for one in runs}) < len(runs):
        runs = [
            replace(one, layout=replace(one.layout, name=name)) for one, name in zip(runs, args.sources, strict=True)
        ]
    if args.out:
        _write_charts(runs, args)
    if args.json:
        output.print_json({"runs": [one.document() for one in runs]})
    elif args.csv:
        _print_csv(runs)
    for index, one in enumerate(runs):
        if args.json or args.csv:
            for note in one.notes:
                output.say(f"{one.layout.name}: {note}")
        else:
            _show(one, first=not index)
    return 0


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _read(source: str, args: argparse.Namespace) -> tuple[Table, Layout]:
    path = Path(os.path.expanduser(source))
    if source and os.path.isdir(path):
        folder = TraceFolder(path)
    elif os.path.isfile(path):
        raise InputError(f"{source} is a file. Give the folder that holds the Trace.* files: {path.parent}")
    elif remote := _REMOTE.fullmatch(source):
        return asyncio.run(_fetch(remote[1], remote[2])), from_name(PurePosixPath(remote[2]).name or source)
    else:
        folder = _folder_of_run(source, args.attempt)
    return folder.table(), folder.layout


async def _fetch(spec: str, folder: str) -> Table:
    from rankwatch.backends.fleet import Fleet
    from rankwatch.backends.transports import make_transport
    from rankwatch.hosts.parse import parse_spec
    from rankwatch.runs.remote_traces import fetch_table

    hosts = parse_spec(spec, "HOST:DIR")
    async with Fleet(make_transport("asyncssh", os.environ.get("RANKWATCH_SSH_CONFIG"))) as fleet:
        return await fetch_table(fleet, hosts, folder)


def _folder_of_run(source: str, number: int | None) -> TraceFolder:
    raise InputError(f"There is no folder {source}. Check the path.")


def _with_flags(layout: Layout, args: argparse.Namespace) -> Layout:
    names = ("arch", "nodes", "ppn", "batch", "samples")
    layout = replace(layout, **{name: getattr(args, name) for name in names if getattr(args, name)})
    shaped = layout.nodes and layout.ppn and layout.nodes * layout.ppn
    if args.ranks and shaped and args.ranks != shaped:
        if args.nodes and args.ppn:
            raise InputError(f"--nodes {args.nodes} times --ppn {args.ppn} is not --ranks {args.ranks}. Drop one.")
        return replace(layout, nodes=args.nodes, ppn=args.ppn, ranks=args.ranks)
    return replace(layout, ranks=args.ranks or shaped or layout.ranks)


def _write_charts(runs: list[Imbalance], args: argparse.Namespace) -> None:
    from rankwatch.analysis.imbalance import svg

    pictures = {"actual-best": svg.of_comparison(runs)}
    for index, one in enumerate(runs, 1):
        # The number keeps apart two folders of one name.
        prefix = f"{index}-{re.sub(r'[^0-9A-Za-z_.-]+', '_', one.layout.name)[:100]}-" if len(runs) > 1 else ""
        own = svg.of_run(one, "host" if args.by_host else "worst")
        pictures |= {prefix + name: picture for name, picture in own.items()}
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        for name, picture in pictures.items():
            write_atomically(args.out / f"{name}.svg", picture)
    except OSError as error:
        raise InputError(f"Cannot write the charts to {args.out}: {error.strerror}. Give --out a folder.") from None
    output.say(f"Wrote {len(pictures)} charts to {args.out}.")


def _print_csv(runs: list[Imbalance]) -> None:
    rows = [_flat(one.document()) for one in runs]
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


def _flat(document: dict[str, Any]) -> dict[str, Any]:
    document["stragglers"] = [f"{one['rank']}:{one['phase']}" for one in document["stragglers"]]
    row = {}
    for key, value in document.items():
        if isinstance(value, dict):
            row |= {f"{key}_{inner}": figure for inner, figure in value.items()}
        elif isinstance(value, list):
            row[key] = " ".join(map(str, value))
        else:
            row[key] = csv_cell(value) if isinstance(value, str) else value
    return row


def _show(one: Imbalance, first: bool) -> None:
    figures = one.figures
    if not first:
        output.show()
    imbalance = "" if figures.imbalance_pct is None else f", imbalance {figures.imbalance_pct:.1f}%"
    output.show(f"{one.layout.name}: {plural(one.ranks, 'rank')}, {plural(one.batches, 'batch', 'batches')}{imbalance}")
    output.show("\n".join([*one.sentences, *one.notes, ""]))
    rows = {"Actual": figures.actual, "Best": figures.best} if one.ranks > 1 else {"Actual": figures.actual}
    cells = [
        [
            label,
            *(number((own.ms_per_sample or own.seconds)[part]) for part in PARTS),
            number(own.tps),
            number(own.ntps),
        ]
        for label, own in rows.items()
    ]
    output.show_table(("ms/sample" if figures.samples else "seconds", *PARTS, "samples/s", "per rank"), cells)
    output.show()
    output.show(f"work: {number(figures.work_min_s)} s at least, {number(figures.work_max_s)} s at most")
    output.show(f"sync: {number(figures.sync_min_s)} s at least, {number(figures.sync_max_s)} s at most")
    if figures.allreduce_bytes:
        rate = f", {size(figures.allreduce_bytes_per_s)}/s" if figures.allreduce_bytes_per_s else ""
        output.show(
            f"all-reduce: {size(figures.allreduce_bytes)}, {size(figures.allreduce_bytes_per_batch)} a batch{rate}"
        )
    if not figures.samples:
        output.show("For samples/s, give --batch N: the samples in one rank's batch.")
