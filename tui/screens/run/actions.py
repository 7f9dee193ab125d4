"""Killing, signalling, restarting and removing: the question first, then the deed, then its result.

Await the `ask_` functions in a worker.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from rankwatch.api.results import NotConfirmed, ProcessState, RunState, RunStatus
from rankwatch.api.run import AsyncRun, Resumption, signal_name
from rankwatch.errors import RankwatchError
from rankwatch.hosts.ranges import fold
from rankwatch.job.plan import Process
from rankwatch.text import duration, first_of, plural
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.dialogs.confirm import Choice, Confirm
from rankwatch.tui.dialogs.working import Working

App = BaseApp[object]
_PROBLEMS_SHOWN = 20
_SILENT_WAIT_S = 0.5


def _start(app: App, run: AsyncRun, what: str, deed: Callable[[AsyncRun], Awaitable[str]]) -> None:
    """The deed gets a link of its own to the run, since it may outlast the screen."""

    async def errand() -> str:
        try:
            async with run:
                return await deed(run)
        finally:
            app.doing.pop(run.id, None)

    app.doing[run.id] = what
    app.touched.setdefault(run.id, run)
    app.carry_out(what, errand())


def _unless(problems: list[str], heading: str, done: str) -> str:
    if problems:
        raise RankwatchError("\n".join([heading, *first_of(problems, _PROBLEMS_SHOWN)]))
    return done


def _what_ends(status: RunStatus) -> str:
    if status.state == RunState.QUEUED:
        return "its place in the queue"
    if not status.processes:
        return "whatever it has started"
    count = sum(process.state != ProcessState.EXITED for process in status.processes) + len(status.survivors)
    return f"{plural(count, 'process', 'processes')} on {fold(host.name for host in status.hosts)[:200]}"


def _grace(app: App, statuses: Sequence[RunStatus]) -> str:
    longest = max(app.client.job_of(status.id).grace for status in statuses)
    return f"TERM comes first, and KILL after {duration(longest)}."


def start_snapshot(app: App, status: RunStatus) -> None:
    async def deed(run: AsyncRun) -> str:
        return f"Saved {(await run.save_snapshot()).path}."

    _start(app, app.client.run(status.id), "waiting for a snapshot", deed)


def start_kill(app: App, status: RunStatus, saves_first: bool = False) -> None:
    async def deed(run: AsyncRun) -> str:
        if saves_first:
            app.notice(f"Saved {(await run.save_snapshot()).path}.", "good")
        done = f"{run.name} is killed. All its processes are gone."
        return _unless(await run.end_processes(), f"The kill of {run.name} is not confirmed:", done)

    _start(app, app.client.run(status.id), f"killing {status.name}", deed)


async def ask_kill(app: App, chosen: Sequence[RunStatus]) -> None:
    lines = [f"{status.name} ({status.id}): {_what_ends(status)}" for status in chosen]
    body = "\n".join(
        ["These end, with all that they started:", *lines, "", f"{_grace(app, chosen)} Logs and snapshots stay."]
    )
    title = f"Kill {chosen[0].name if len(chosen) == 1 else plural(len(chosen), 'run')}?"
    if all(status.state == RunState.RUNNING and app.client.run(status.id).can_save_on_request for status in chosen):
        answer = await app.push_screen_wait(Choice(title, body, [("s", "snapshot, then kill"), ("y", "kill")]))
    else:
        answer = "y" if await app.push_screen_wait(Confirm(title, body, yes="kill")) else None
    for status in chosen if answer else ():
        start_kill(app, status, saves_first=answer == "s")


async def ask_kill_process(app: App, status: RunStatus, process: Process) -> None:
    async def deed(run: AsyncRun) -> str:
        return _unless(
            await run.end_processes(process=process), f"The kill of {name} is not confirmed:", f"{name} is gone."
        )

    run = app.client.run(status.id)
    name = f"{process.name} on {run.plan().hosts[process.host].label}"
    follows = "the run may be restarted by its policy" if run.job.restarts_allowed else "the other ranks are ended too"
    body = f"{name} ends, with all that it started. {_grace(app, [status])}\n\nThat ends the attempt: {follows}."
    if await app.push_screen_wait(Confirm(f"Kill {process.name}?", body, yes="kill")):
        _start(app, run, f"killing {process.name}", deed)


async def ask_signal(app: App, status: RunStatus, process: Process | None) -> None:
    """To that process or to every worker, as the user says."""
    from rankwatch.tui.dialogs.form import Field, Form

    async def deed(run: AsyncRun) -> str:
        try:
            await (
                run.signal(name, process.rank, process.role) if process and whom == process.name else run.signal(name)
            )
        except NotConfirmed as error:
            return _unless(error.problems, f"{name} did not reach all:", "")
        return f"{name} was sent to {whom}."

    targets = [process.name, "every worker"] if process else ["every worker"]
    fields = [
        Field("signal", "signal", placeholder="USR1, INT, STOP, CONT", help="A name or a number.", required=True),
        Field("to", "to", "choice", targets[0], targets, help="Left and right choose."),
    ]
    form = Form("Send a signal", fields, lambda given: (signal_name(str(given["signal"]).strip()), given["to"]), "next")
    if not (answer := await app.push_screen_wait(form)):
        return
    name, whom = answer
    harmless = {"SIGCONT": "A stopped process goes on.", "SIGSTOP": "It pauses until it gets CONT."}
    body = harmless.get(name, "Most signals end a process that does not catch them, and with it the attempt.")
    if await app.push_screen_wait(Confirm(f"Send {name} to {whom}?", body, yes="send")):
        _start(app, app.client.run(status.id), f"sending {name}", deed)


async def ask_restart(app: App, status: RunStatus, origin: str = "latest") -> None:
    async def deed(run: AsyncRun) -> str:
        result = await run.restart(
            origin, None, expected, lambda step: app.doing.update({run.id: f"restarting: {step}"})
        )
        return result.sentence

    run, agreed = app.client.run(status.id), False
    try:
        if expected := await _preview(app, run, origin):
            ends = f"Attempt {status.attempt} is ended first: {_what_ends(status)}.\n\n" if status.can_be_killed else ""
            question = Confirm(f"Restart {run.name}?", ends + expected.describe(), yes="restart")
            agreed = bool(await app.push_screen_wait(question))
    finally:
        if not agreed:
            await run.close()
    if agreed:
        _start(app, run, f"restarting {run.name}", deed)


async def _preview(app: App, run: AsyncRun, origin: str) -> Resumption | None:
    """None if the user gives up waiting, or it cannot be restarted."""
    looking = asyncio.create_task(run.preview_restart(origin))
    if not (await asyncio.wait([looking], timeout=_SILENT_WAIT_S))[0]:
        working = Working("Restart", stop=looking.cancel)
        working.tell("looking at the snapshots")
        await app.push_screen(working)
        await asyncio.wait([looking])
        working.close()
    try:
        return None if looking.cancelled() else looking.result()
    except RankwatchError as error:
        app.notice(str(error), "bad")
        return None


async def ask_remove(app: App, chosen: Sequence[RunStatus]) -> None:
    async def errand() -> str:
        remarks, problems = [], []
        for status in chosen:
            app.doing[status.id] = "removing"
            try:
                async with app.client.run(status.id) as run:
                    remarks += await run.remove()
            except RankwatchError as error:
                problems.append(str(error).replace("--force", f"--force to `rankwatch rm {status.id}`"))
            finally:
                app.doing.pop(status.id, None)
        return _unless(problems, "Not everything was removed:", "\n".join([f"Removed {what}.", *remarks[:3]]))

    what = chosen[0].name if len(chosen) == 1 else plural(len(chosen), "run")
    lines = [f"{status.name} ({status.id}), {status.state}" for status in chosen]
    body = ["The logs and records of these go, here and on their hosts:", *lines, "", "The job's own files stay."]
    if await app.push_screen_wait(Confirm(f"Remove {what}?", "\n".join(body), yes="remove")):
        app.carry_out(f"removing {what}", errand())
