"""Staying with a run, in the app or in plain lines, and leaving it so that nobody is unsure whether it goes on."""

import asyncio
import contextlib
import os
import signal

from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.cli import output
from rankwatch.cli.leaving import cancel_on_leaving
from rankwatch.cli.plain import run_text
from rankwatch.cli.plain.ticker import Ticker
from rankwatch.errors import RankwatchError
from rankwatch.job.job import in_batch_script

_TOLD_BY_THE_RESULT = (RunState.SUCCEEDED, RunState.FAILED, RunState.KILLED, RunState.TIMED_OUT)


async def attach(
    run: AsyncRun, as_json: bool, plain: bool, read_only: bool = False, patience_s: float | None = None
) -> int:
    """Returns the exit status: that of the run if it has ended."""
    interrupted: list[int] = []
    if output.is_interactive() and not (as_json or plain):
        from rankwatch.tui.app import open_app

        for farewell in await open_app(run, read_only):
            output.say(farewell)
        if not run.exists():
            return 0
        status = await run.status() if run.is_over() else run.last_known()
    else:
        progress = _Progress(run)
        following = asyncio.create_task(progress.follow())
        interrupted = cancel_on_leaving(following)
        _pass_on_the_schedulers_signals(run)
        await asyncio.wait([following], timeout=patience_s)
        following.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await following
        status = progress.status
    await run.close()
    has_run_out = not (status.finished or interrupted) and patience_s is not None
    if as_json and patience_s is not None:
        output.print_json(status.to_json() | {"wait_timed_out": has_run_out})
    else:
        run_text.print_run(status, as_json)
    if status.finished:
        if as_json and status.state != RunState.SUCCEEDED:
            output.say("\n".join([run_text.summary(status), *run_text.details(status)]))
        return int(status.state != RunState.SUCCEEDED)
    output.say(
        ("The wait has run out, but the run has not failed. " if has_run_out else "") + "\n".join(run.parting_notes())
    )
    return 128 + interrupted[0] if interrupted else int(has_run_out)


def _pass_on_the_schedulers_signals(run: AsyncRun) -> None:
    loop, passing = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def pass_on(number: signal.Signals) -> None:
        output.say(f"Passing the scheduler's {number.name} on to the job.")
        try:
            await (run.kill() if number == signal.SIGTERM else run.signal(number.name))
        except RankwatchError as error:
            output.say(str(error))

    # Only a job that was launched inside this allocation is this scheduler's.
    if in_batch_script(os.environ) and run.job.slurm_job == os.environ.get("SLURM_JOB_ID"):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            loop.add_signal_handler(number, lambda sent: passing.add(loop.create_task(pass_on(sent))), number)


class _Progress:
    def __init__(self, run: AsyncRun) -> None:
        self._run, self._ticker = run, Ticker()
        self.status = run.last_known()
        self._told, self._revision = len(run.events()), 0

    async def follow(self) -> None:
        async for status in self._run.updates():
            self.status = status
            if not status.is_final:
                self._print(status)

    def _print(self, status: RunStatus) -> None:
        if self._revision != (revision := self._run.events_revision()):
            events = self._run.events()
            for event in events[self._told :]:
                if event.kind not in _TOLD_BY_THE_RESULT or self._run.job.restarts_allowed:
                    self._ticker.say(event.text)
            self._told, self._revision = len(events), revision
        in_the_journal = {host.problem for host in status.hosts}
        self._ticker.warn([warning for warning in status.warnings if warning not in in_the_journal])
        if status.caught_up and status.state == RunState.QUEUED:
            self._ticker.figures(f"{status.state}  {status.reason}")
        elif status.caught_up and not status.ended:
            parts = [status.state, run_text.figures(status), run_text.progress(status)]
            self._ticker.figures("  ".join(filter(None, parts)))
