"""End a run, or one rank, with everything that it started and nothing else. Asks nothing.

The exit status is 0 only when the processes are seen to be gone. A rank that is killed ends its attempt.
"""

import argparse
import asyncio

from rankwatch.backends.fleet import Fleet
from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_process_flags, add_run_argument, seconds
from rankwatch.cli.plain.run_text import print_run
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution import killing
from rankwatch.execution.connect import fleet_for
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.background import hand_over
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.supervisor.refresh import refresh
from rankwatch.supervisor.saving import snapshot_now

EXAMPLES = ["rankwatch kill last", "rankwatch kill resnet --rank 3 --grace 0", "rankwatch kill resnet --signal USR1"]

_VIEW_S = 3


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
    return asyncio.run(_kill(find_run(args.run), args))


async def _kill(run: StoredRun, args: argparse.Namespace) -> int:
    progress = Progress()
    async with fleet_for(run.job, prompter_for(progress)) as fleet:
        with progress:
            if args.snapshot:
                progress("waiting for a snapshot")
                await _save_first(run, fleet)
            progress(f"{'signalling' if args.signal else 'ending'} run {run.id}")
            problems, done = await _act(run, fleet, args)
            view = await refresh(
                run, fleet, patience_s=_VIEW_S, showing=lambda now: bool(problems) or _shows(now, args)
            )
        if run.attempts() and run.attempt().end():
            hand_over(run, fleet.transport.needed_a_person)
    output.say("\n".join(["Not confirmed:", *problems]) if problems else done)
    if args.json:
        print_run(view, as_json=True)
    return int(bool(problems))


def _shows(view: RunStatus, args: argparse.Namespace) -> bool:
    """Whether the view has heard of the end of the rank that was killed, if one was."""
    killed = (each for each in view.processes if (each.role, each.rank) == (args.role, args.rank))
    return bool(args.signal) or all(each.state == "exited" for each in killed)


async def _save_first(run: StoredRun, fleet: Fleet) -> None:
    try:
        async with RunHandle(run, Power.TIDY, fleet) as handle:
            output.say(f"Saved {(await snapshot_now(handle)).path}.")
    except RankwatchError as error:
        error.args = (f"{error}\nNothing was killed. To kill it without a snapshot, leave out --snapshot.",)
        raise


async def _act(run: StoredRun, fleet: Fleet, args: argparse.Namespace) -> tuple[list[str], str]:
    """The problems, and what to say if there are none."""
    process = None if args.rank is None else run.attempt().plan.find(args.rank, args.role)
    if args.signal:
        name = killing.signal_name(args.signal)
        problems = await killing.send_signal(run, fleet, name, [process] if process else run.attempt().plan.workers)
        return problems, f"{name} was sent to {process.name if process else 'every worker'}."
    if process:
        return await killing.kill_process(run, fleet, process, args.grace), f"{process.name} of run {run.id} is gone."
    done = "had ended already" if run.attempts() and run.is_closed() else "is killed"
    for label in args.assume_gone:
        killing.assume_gone(run, label)
    assumed = ", ".join(sorted({label for attempt in run.attempts() for label in attempt.assumed_gone()}))
    left = f"Its processes on {assumed} are assumed to be gone." if assumed else "All its processes are gone."
    return await killing.kill_run(run, fleet, args.grace), f"Run {run.id} {done}. {left}"
