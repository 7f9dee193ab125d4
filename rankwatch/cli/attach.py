"""Staying with a run, in the app or in plain lines, and leaving it so that nobody is unsure whether it goes on."""

import argparse
import asyncio
import contextlib
import os
import signal

from rankwatch.backends.fleet import Fleet
from rankwatch.cli import output
from rankwatch.cli.leaving import cancel_on_leaving
from rankwatch.cli.plain import run_text
from rankwatch.cli.plain.ticker import Ticker
from rankwatch.execution.killing import kill_run, send_signal
from rankwatch.job.job import in_batch_script
from rankwatch.store.run import StoredRun
from rankwatch.store.status import RunStatus, last_known
from rankwatch.supervisor.background import hand_over
from rankwatch.supervisor.handle import Power, RunHandle

_TOLD_BY_THE_RESULT = ("succeeded", "failed", "killed", "timed-out")


async def attach(run: StoredRun, fleet: Fleet, args: argparse.Namespace) -> int:
    """Returns the exit status: that of the run if it has ended. `args` may have plain, read_only and patience."""
    read_only = getattr(args, "read_only", False)
    interrupted: list[int] = []
    try:
        if output.is_interactive() and not (args.json or getattr(args, "plain", False)):
            from rankwatch.tui.app import open_app

            for farewell in await open_app(run, fleet, read_only):
                output.say(farewell)
        else:
            async with RunHandle(run, Power.COPY if read_only else Power.ENFORCE, fleet) as handle:
                following = asyncio.create_task(_print_progress(handle))
                interrupted = cancel_on_leaving(following)
                _pass_on_the_schedulers_signals(handle)
                await asyncio.wait([following], timeout=getattr(args, "patience", None))
                following.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await following
            return _leave(run, handle.view, fleet, args, interrupted)
    except BaseException:
        if not read_only:
            hand_over(run, fleet.transport.needed_a_person)
        raise
    return _leave(run, last_known(run), fleet, args, interrupted) if run.exists() else 0


def _leave(run: StoredRun, view: RunStatus, fleet: Fleet, args: argparse.Namespace, interrupted: list[int]) -> int:
    notes = [] if getattr(args, "read_only", False) else hand_over(run, fleet.transport.needed_a_person)
    run_text.print_run(view, args.json)
    if view.finished:
        if args.json and view.state != "succeeded":
            output.say("\n".join([run_text.summary(view), *run_text.details(view)]))
        return int(view.state != "succeeded")
    has_run_out = not interrupted and getattr(args, "patience", None) is not None
    output.say("\n".join(["The wait has run out. " * has_run_out + run_text.goes_on(run.id), *notes]))
    return 128 + interrupted[0] if interrupted else int(has_run_out)


def _pass_on_the_schedulers_signals(handle: RunHandle) -> None:
    loop, passing = asyncio.get_running_loop(), set[asyncio.Task[list[str]]]()

    def pass_on(number: signal.Signals) -> None:
        run, fleet = handle.run, handle.fleet
        output.say(f"Passing the scheduler's {number.name} on to the job.")
        ends = number == signal.SIGTERM
        passing.add(
            loop.create_task(
                kill_run(run, fleet) if ends else send_signal(run, fleet, number.name, run.attempt().plan.workers)
            )
        )

    # Only a job that was launched inside this allocation is this scheduler's.
    if in_batch_script(os.environ) and handle.run.job.slurm_job == os.environ.get("SLURM_JOB_ID"):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            loop.add_signal_handler(number, pass_on, number)


async def _print_progress(handle: RunHandle) -> None:
    run, ticker = handle.run, Ticker()
    told, size = len(run.events()), 0
    while True:
        view = await handle.next_view()
        if view.finished and view.caught_up:
            return
        if size != (size := run.journal_size()):
            events = run.events()
            for event in events[told:]:
                if event.kind not in _TOLD_BY_THE_RESULT or run.job.restarts_allowed:
                    ticker.say(event.text)
            told = len(events)
        in_the_journal = {host.problem for host in view.hosts}
        ticker.warn([warning for warning in view.warnings if warning not in in_the_journal])
        if view.caught_up and not view.ended:
            ticker.figures(f"{view.state}  {run_text.figures(view)}".strip())
