"""Forget ended runs, here and on their hosts. What the job itself wrote stays, unless you ask."""

import argparse
import asyncio

from rankwatch.cli import output
from rankwatch.cli.prompter import prompter_for
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.removing import remove_run
from rankwatch.store.run import StoredRun, find_run
from rankwatch.supervisor.refresh import refresh

EXAMPLES = ["rankwatch rm last", "rankwatch rm demo --outputs --yes"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's id or the start of it, its name, or `last`")
    parser.add_argument("--force", action="store_true", help="go on without the hosts that cannot be reached")
    parser.add_argument(
        "--outputs", action="store_true", help="also delete the run's own working folder (--sync, demo)"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before --outputs")


def run(args: argparse.Namespace) -> int:
    runs = {run.id: run for run in map(find_run, args.runs)}
    question = f"Delete the working folder of {', '.join(runs)} on every host, with any snapshots in it?"
    if args.outputs and not output.confirm(question, args.yes):
        return 1
    for each in runs.values():
        remarks = asyncio.run(_remove(each, args))
        output.say("\n".join([f"Run {each.id} is removed.", *remarks]))
    if args.json:
        output.print_json({"removed": list(runs)})
    return 0


async def _remove(run: StoredRun, args: argparse.Namespace) -> list[str]:
    async with fleet_for(run.job, prompter_for()) as fleet:
        return await remove_run(run, fleet, await refresh(run, fleet), args.force, args.outputs)
