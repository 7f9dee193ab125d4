"""End what is left of a run, and start its next attempt in the background. Says how many steps are lost."""

import argparse
import asyncio

from rankwatch.api.run import AsyncRun
from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import TerminalPrompter, client_for
from rankwatch.errors import RankwatchError
from rankwatch.structs import replace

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
        help="the snapshot to resume from (default: the newest complete one); best is the picked one, if any",
    )
    parser.add_argument(
        "--resume-args", metavar="ARGS", help="add these to the command from now on, with {snapshot} and {step}"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask, even if it may not resume")


def run(args: argparse.Namespace) -> int:
    progress = Progress()
    found = client_for(progress).run(args.run)
    return asyncio.run(restart_run(found, args.origin, args.json, args.yes, progress, args.resume_args))


async def restart_run(
    run: AsyncRun, origin: str, as_json: bool, yes: bool, progress: Progress, resume_args: str | None = None
) -> int:
    async with run:
        expected = await run.preview_restart(origin, resume_args)
        output.say(expected.describe())
        is_as_asked = expected.resumes is (origin != "none") and not expected.warning
        asks = not (is_as_asked or yes) and output.is_interactive()
        if asks and not await TerminalPrompter().confirm(f"Restart run {run.id}?"):
            raise RankwatchError(f"Run {run.id} is not restarted, and nothing was ended.")
        with progress:
            result = await run.restart(origin, resume_args, expected, progress)
    output.say("\n".join([result.sentence, *run.parting_notes()]))
    if as_json:
        now = run.last_known()
        output.print_json(replace(result, supervised=now.supervised, supervisor=now.supervisor).to_json())
    return 0
