"""End a run, or one rank, with everything that it started and nothing else. Asks nothing.

The exit status is 0 only when the processes are seen to be gone. A rank that is killed ends its attempt.
"""

import argparse
import asyncio

from rankwatch.api.results import NotConfirmed, RunStatus
from rankwatch.api.run import AsyncRun, signal_name
from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_process_flags, add_run_argument, seconds
from rankwatch.cli.plain.run_text import print_run
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import client_for
from rankwatch.errors import InputError, RankwatchError
from rankwatch.job.plan import process_name

EXAMPLES = ["rankwatch kill last", "rankwatch kill resnet --rank 3 --grace 0", "rankwatch kill resnet --signal USR1"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add_process_flags(parser)
    parser.add_argument("--grace", type=seconds, metavar="S", help="from TERM to KILL (default: the job's, 10)")
    parser.add_argument("--signal", metavar="NAME", help="only send this signal, to the rank or to every worker")
    parser.add_argument("--snapshot", action="store_true", help="have it save a snapshot first, as Caffe can")
    parser.add_argument(
        "--assume-gone",
        action="append",
        default=[],
        metavar="HOST",
        help="take your word that nothing is left on this host, which cannot confirm it; may repeat",
    )


def run(args: argparse.Namespace) -> int:
    if args.assume_gone and (args.signal or args.rank is not None):
        raise InputError("--assume-gone goes with a kill of the whole run. Leave out --rank and --signal.")
    return asyncio.run(_kill(args))


async def _kill(args: argparse.Namespace) -> int:
    progress = Progress()
    try:
        async with client_for(progress).run(args.run) as run:
            with progress:
                if args.snapshot:
                    progress("waiting for a snapshot")
                    await _save_first(run)
                progress(f"{'signalling' if args.signal else 'ending'} run {run.id}")
                status, said = await _act(run, args)
        exit_status = 0
    except NotConfirmed as error:
        status, said, exit_status = error.status, str(error), 1
    output.say(said)
    if args.json:
        print_run(status, as_json=True)
    return exit_status


async def _save_first(run: AsyncRun) -> None:
    try:
        output.say(f"Saved {(await run.save_snapshot()).path}.")
    except RankwatchError as error:
        error.args = (f"{error}\nNothing was killed. To kill it without a snapshot, leave out --snapshot.",)
        raise


async def _act(run: AsyncRun, args: argparse.Namespace) -> tuple[RunStatus, str]:
    """The run afterwards, and what to say."""
    whom = None if args.rank is None else process_name(args.role, args.rank)
    if args.signal:
        await run.signal(args.signal, args.rank, args.role)
        return await run.status(), f"{signal_name(args.signal)} was sent to {whom or 'every worker'}."
    done = "had ended already" if (run.count_attempts() or run.job.uses_queue) and run.is_over() else "is killed"
    status = await run.kill(args.grace, args.rank, args.role, args.assume_gone)
    if whom:
        return status, f"{whom} of run {run.id} is gone."
    assumed = ", ".join(run.assumed_gone())
    left = f"Its processes on {assumed} are assumed to be gone." if assumed else "All its processes are gone."
    if run.job.slurm is not None and status.slurm_job:
        left = f"Slurm job {status.slurm_job} has ended."
    return status, f"Run {run.id} {done}. {left}"
