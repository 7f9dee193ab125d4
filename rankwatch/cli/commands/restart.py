"""End what is left of a run, and start its next attempt in the background. Says how many steps are lost."""

import argparse
import asyncio

from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.plain import run_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.runs.actions.restarting import restart
from rankwatch.runs.control.background import hand_over
from rankwatch.runs.handle import Power, RunHandle
from rankwatch.runs.jobs.options import check_resume_args, read_options
from rankwatch.runs.snapshots.resuming import set_arguments
from rankwatch.runs.store.run import Run, find_run
from rankwatch.runs.view import started_view

EXAMPLES = [
    "rankwatch restart last",
    "rankwatch restart resnet --from best",
    "rankwatch restart resnet --from 4000 --resume-args '--resume {snapshot}'",
]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "--from",
        dest="origin",
        default="latest",
        metavar="latest|best|STEP|none",
        help="the snapshot to resume from (default: the newest whole one); best is the picked one, if any",
    )
    parser.add_argument(
        "--resume-args", metavar="ARGS", help="add these to the command from now on, with {snapshot} and {step}"
    )


def run(args: argparse.Namespace) -> int:
    found = find_run(args.run)
    if args.resume_args is not None:
        check_resume_args(words := read_options({"resume_args": args.resume_args})["resume_args"])
        set_arguments(found, words)
    return asyncio.run(restart_run(found, args.origin, args.json))


async def restart_run(run: Run, origin: str, as_json: bool) -> int:
    progress = Progress()
    handle = RunHandle(run, Power.TIDY, prompter=prompter_for(progress))
    try:
        async with handle:
            with progress:
                result = await restart(handle, origin, progress)
    finally:
        notes = hand_over(run, handle.fleet.transport.needed_a_person)
    view = started_view(run)
    output.say(
        "\n".join([f"Attempt {view.attempt} has started. {result.describe()}", run_text.goes_on(run.id), *notes])
    )
    if as_json:
        snapshot = result.snapshot and result.snapshot.path
        output.print_json(view.to_json() | {"resumed_from": snapshot, "steps_lost": result.steps_lost})
    return 0
