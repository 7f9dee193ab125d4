"""Say which rank of a live run is slow, in which function, why, and what it costs.

It samples every rank's stack for a few seconds, and compares them. The job needs no flag, and goes on meanwhile.
"""

import argparse
import asyncio

from rankwatch.api.run import RankTime, SlowReport
from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.prompter import client_for
from rankwatch.text import first_of, number, percent
from rankwatch.typed_json import to_json

EXAMPLES = ["rankwatch slow last", "rankwatch slow resnet --seconds 20 --json | jq .stragglers"]
_MOST_RANKS, _MOST_STRAGGLERS, _MOST_PLACES = 16, 8, 6


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--seconds", type=float, metavar="S", help="how long to sample (default: 5, or six steps)")


def run(args: argparse.Namespace) -> int:
    async def sample() -> SlowReport:
        async with client_for().run(args.run) as run:
            if output.is_interactive():
                output.say("Sampling every rank.")
            return await run.slow(args.seconds)

    report = asyncio.run(sample())
    if args.json:
        output.print_json(to_json(report))
    else:
        _show(report)
    return 0


def _show(report: SlowReport) -> None:
    several = [straggler.sentence for straggler in report.stragglers] if report.stragglers[1:] else []
    output.show("\n".join([report.verdict, *first_of(several, _MOST_STRAGGLERS), *report.notes, ""]))
    ranks = {rank.rank: rank for rank in report.ranks}
    if report.stragglers:
        suspect = ranks[report.stragglers[0].rank]
        heading = [f"rank {suspect.rank}", f"rank {report.typical_rank} (typical)", "of the time, in"]
        rows = [[percent(place.pct), percent(place.typical_pct), place.label] for place in suspect.places]
    else:
        typical = ranks[report.typical_rank or 0]
        heading = [f"rank {typical.rank} (typical)", "of the time, in"]
        rows = [[percent(place.pct), place.label] for place in typical.places]
    output.show_table(heading, rows[:_MOST_PLACES])
    output.show()
    shown = report.ranks
    if len(shown) > _MOST_RANKS:
        shown = tuple(sorted(shown, key=lambda rank: -rank.work_pct)[:_MOST_RANKS])
    output.show_table(["rank", "host", "works", "waits", "s/step"], map(_row, shown))
    if len(report.ranks) > _MOST_RANKS:
        output.show(f"and {len(report.ranks) - _MOST_RANKS:,} ranks that work less")


def _row(rank: RankTime) -> list[object]:
    return [rank.rank, rank.host, percent(rank.work_pct), percent(rank.wait_pct), number(rank.step_s)]
