"""Forget ended runs, here and on their hosts. What the job itself wrote stays, unless you ask."""

import argparse
import asyncio

from rankwatch.api.run import AsyncRun
from rankwatch.cli import output
from rankwatch.cli.prompter import client_for

EXAMPLES = ["rankwatch rm last", "rankwatch rm demo --outputs --yes"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's id or the start of it, its name, or `last`")
    parser.add_argument("--force", action="store_true", help="go on without the hosts that cannot be reached")
    parser.add_argument(
        "--outputs", action="store_true", help="also delete the run's own working folder (--sync, demo)"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before --outputs")


def run(args: argparse.Namespace) -> int:
    runs = {run.id: run for run in map(client_for().run, args.runs)}
    question = f"Delete the working folder of {', '.join(runs)} on every host, with any snapshots in it?"
    if args.outputs and not output.confirm(question, args.yes):
        return 1
    for found in runs.values():
        remarks = asyncio.run(_remove(found, args.force, args.outputs))
        output.say("\n".join([f"Run {found.id} is removed.", *remarks]))
    if args.json:
        output.print_json({"removed": list(runs)})
    return 0


async def _remove(run: AsyncRun, force: bool, outputs: bool) -> list[str]:
    async with run:
        return await run.remove(force, outputs)
