"""End what is left of a run, and start its next attempt in the background. Says how many steps are lost."""

import argparse
import asyncio

from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.plain import run_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import TerminalPrompter, prompter_for
from rankwatch.job.options import check_resume_args, read_options
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import started_view
from rankwatch.supervisor.background import hand_over
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.supervisor.restarting import Restart, restart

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
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask, even if it may not resume")


def run(args: argparse.Namespace) -> int:
    found, words = find_run(args.run), None
    if args.resume_args is not None:
        check_resume_args(words := read_options({"resume_args": args.resume_args})["resume_args"])
    return asyncio.run(restart_run(found, args.origin, args.json, args.yes, words))


async def restart_run(
    run: StoredRun, origin: str, as_json: bool, yes: bool, resume_args: list[str] | None = None
) -> int:
    async def agree(expected: Restart, is_worth_asking: bool) -> bool:
        with progress.aside():
            output.say(expected.describe())
            if is_worth_asking and not yes and output.is_interactive():
                return await TerminalPrompter().confirm(f"Restart run {run.id}?")
        return True

    progress = Progress()
    handle = RunHandle(run, Power.TIDY, prompter=prompter_for(progress))
    try:
        async with handle:
            with progress:
                result = await restart(handle, origin, progress, resume_args, agree)
    finally:
        notes = hand_over(run, handle.fleet.transport.needed_a_person)
    view = started_view(run)
    output.say(
        "\n".join([f"Attempt {view.attempt} has started. {result.describe()}", run_text.goes_on(run.id), *notes])
    )
    if as_json:
        added = {"resumed_from": result.resumed_from, "steps_lost": result.steps_lost, "resumes": result.resumes}
        output.print_json(view.to_json() | added | {"snapshot": result.snapshot and result.snapshot.path})
    return 0
