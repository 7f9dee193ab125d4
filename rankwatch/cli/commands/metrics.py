"""Print the series in a run or in log files: a summary, or every point with --csv or --json.

A file may be gzipped, a glob, HOST:PATH, or - for standard input. The format is recognised from the text.
"""

import argparse
import asyncio
import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence

from rankwatch.cli import output
from rankwatch.cli.options import log_options, source_options
from rankwatch.cli.options.arguments import run_among
from rankwatch.cli.progress import Progress
from rankwatch.errors import InputError
from rankwatch.logs.series import Series, whole
from rankwatch.runs.reading.log_files import LogFile
from rankwatch.text import csv_cell, number

EXAMPLES = [
    "rankwatch metrics last",
    "rankwatch metrics train.log",
    "rankwatch metrics 'slurm-*.out' --csv > points.csv",
    "zcat old.log.gz | rankwatch metrics - --json",
    "rankwatch metrics train.log --pattern 'update (?P<step>\\d+) objective (?P<loss>\\S+)'",
]

_POINTS_AT_ONCE = 8192


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a run, a log file, a glob, HOST:PATH, slurm:JOBID, or -"
    )
    parser.add_argument(
        "--attempt", type=int, metavar="N", help="only this attempt of the run (default: all, in order)"
    )
    parser.add_argument("--csv", action="store_true", help="print every point as CSV")
    log_options.add_format_options(parser)
    source_options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.csv and args.json:
        raise InputError("Give --csv or --json, not both.")
    files = log_options.read_run(found, args) if (found := run_among(args.sources)) else asyncio.run(_read_files(args))
    series = series_of_files(files)
    if not series:
        log_options.say_nothing_matched(files)
    print_series(series, args)
    return 0


async def _read_files(args: argparse.Namespace) -> list[LogFile]:
    async with source_options.fleet_from(args, progress := Progress()) as fleet:
        return [file for _, file in await source_options.read(fleet, args, progress)]


def series_of_files(files: Sequence[LogFile]) -> list[Series]:
    """One series for each name and rank. Where files share one, its points follow in the order of the files."""
    joined: dict[tuple[str, int | None], Series] = {}
    for file in files:
        for key, series in file.reader.series.items():
            if joined.setdefault(key, series) is not series:
                joined[key].extend(series)
    return list(joined.values())


def print_series(series: Iterable[Series], args: argparse.Namespace) -> None:
    common = ("speed", "loss", "test_loss", "test_accuracy")
    ordered = sorted(
        series,
        key=lambda each: (
            common.index(each.name) if each.name in common else len(common),
            each.name,
            -1 if each.rank is None else each.rank,
        ),
    )
    if args.json:
        sys.stdout.writelines(_json_text(ordered))
    elif args.csv:
        _print_csv(ordered)
    elif ordered:
        output.show_table(
            ("SERIES", "RANK", "POINTS", "STEP", "EPOCH", "LAST", "MIN", "MAX", "UNIT"), map(_row, ordered)
        )


def _row(series: Series) -> Sequence[object]:
    values: Sequence[float] = series.values
    if not math.isfinite(sum(values)):
        values = list(filter(math.isfinite, values))
    figures = map(number, (series.values[-1], min(values, default=None), max(values, default=None)))
    position = whole(series.steps[-1]), whole(series.epochs[-1])
    return series.name, series.rank, f"{len(series):,}", *position, *figures, series.unit


def _print_csv(ordered: Sequence[Series]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("series", "unit", "rank", "step", "epoch", "value"))
    for series in ordered:
        head = csv_cell(series.name), csv_cell(series.unit or ""), series.rank
        points = zip(map(whole, series.steps), map(whole, series.epochs), series.values, strict=True)
        writer.writerows(head + point for point in points)


def _json_text(ordered: Sequence[Series]) -> Iterator[str]:
    """In pieces: a million points as dictionaries would take several times the time and the memory."""
    yield '{"series": ['
    for index, series in enumerate(ordered):
        head = {"name": series.name, "unit": series.unit, "rank": series.rank}
        head |= {"whole_job": series.whole_job, "better": series.better}
        yield ", " * bool(index) + json.dumps(head)[:-1] + ', "points": ['
        for start in range(0, len(series), _POINTS_AT_ONCE):
            yield ", " * bool(start) + _json_points(series, slice(start, start + _POINTS_AT_ONCE))
        yield "]}"
    yield "]}\n"


def _json_points(series: Series, part: slice) -> str:
    values = series.values[part]
    pieces = ["}, "] * (4 * len(values))
    pieces[0::4] = _each('{"step": %s', series.steps[part])
    pieces[1::4] = _each(', "epoch": %s, "value": ', series.epochs[part])
    pieces[2::4] = (
        map(repr, values) if math.isfinite(sum(values)) else [repr(v) if math.isfinite(v) else "null" for v in values]
    )
    return "".join(pieces)[:-2]


def _each(template: str, counts: Sequence[float]) -> list[str]:
    texts = {count: template % whole(count) for count in set(filter(math.isfinite, counts))}
    unknown = template % "null"
    return [texts.get(count, unknown) for count in counts]
