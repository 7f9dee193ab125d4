"""Killing, signalling, restarting and removing: the question first, then the deed, then its result.

Await the `ask_` functions in a worker.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from rankwatch.errors import RankwatchError
from rankwatch.execution import killing
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.removing import remove_run
from rankwatch.hosts.ranges import fold
from rankwatch.job.plan import Process
from rankwatch.store.run import StoredRun
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.handle import RunHandle
from rankwatch.supervisor.refresh import refresh
from rankwatch.supervisor.restarting import preview, restart
from rankwatch.supervisor.saving import can_be_asked, snapshot_now
from rankwatch.text import duration, plural
from rankwatch.tui.screens.dialogs.confirm import Choice, Confirm
from rankwatch.tui.screens.dialogs.working import Working

if TYPE_CHECKING:
    from rankwatch.tui.app import RankwatchApp

_PROBLEMS_SHOWN = 20


def can_be_killed(view: RunStatus) -> bool:
    return not view.finished or bool(view.survivors) or view.state == "unknown"


def _start(app: "RankwatchApp", run: StoredRun, what: str, deed: Callable[[RunHandle], Awaitable[str]]) -> None:
    async def errand() -> str:
        try:
            async with app.attachments.using(run) as handle:
                return await deed(handle)
        finally:
            app.doing.pop(run.id, None)

    app.doing[run.id] = what
    app.carry_out(what, errand())


def _unless(problems: list[str], heading: str, done: str) -> str:
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        raise RankwatchError("\n".join([heading, *problems[:_PROBLEMS_SHOWN], *[f"and {more:,} more"] * (more > 0)]))
    return done


def _what_ends(view: RunStatus) -> str:
    if not view.processes:
        return "whatever it has started"
    count = sum(process.state != "exited" for process in view.processes) + len(view.survivors)
    return f"{plural(count, 'process', 'processes')} on {fold(host.name for host in view.hosts)[:200]}"


def _grace(runs: Sequence[StoredRun]) -> str:
    return f"TERM comes first, and KILL after {duration(max(run.job.grace for run in runs))}."


def start_snapshot(app: "RankwatchApp", run: StoredRun) -> None:
    async def deed(handle: RunHandle) -> str:
        return f"Saved {(await snapshot_now(handle)).path}."

    _start(app, run, "waiting for a snapshot", deed)


def start_kill(app: "RankwatchApp", run: StoredRun, saves_first: bool = False) -> None:
    async def deed(handle: RunHandle) -> str:
        if saves_first:
            app.notice(f"Saved {(await snapshot_now(handle)).path}.", "good")
        problems = await killing.kill_run(run, handle.fleet)
        return _unless(
            problems, f"The kill of {name} is not confirmed:", f"{name} is killed. All its processes are gone."
        )

    name = run.record["name"]
    _start(app, run, f"killing {name}", deed)


async def ask_kill(app: "RankwatchApp", chosen: Sequence[tuple[StoredRun, RunStatus]]) -> None:
    runs = [run for run, _ in chosen]
    lines = [f"{view.name} ({view.id}): {_what_ends(view)}" for _, view in chosen]
    body = "\n".join(["These end, with all that they started:", *lines, "", f"{_grace(runs)} Logs and snapshots stay."])
    title = f"Kill {chosen[0][1].name if len(runs) == 1 else plural(len(runs), 'run')}?"
    if all(can_be_asked(run) and view.state == "running" for run, view in chosen):
        answer = await app.push_screen_wait(Choice(title, body, [("s", "snapshot, then kill"), ("y", "kill")]))
    else:
        answer = "y" if await app.push_screen_wait(Confirm(title, body, yes="kill")) else None
    for run in runs if answer else ():
        start_kill(app, run, saves_first=answer == "s")


async def ask_kill_process(app: "RankwatchApp", run: StoredRun, process: Process) -> None:
    async def deed(handle: RunHandle) -> str:
        problems = await killing.kill_process(run, handle.fleet, process)
        return _unless(problems, f"The kill of {name} is not confirmed:", f"{name} is gone.")

    name = f"{process.name} on {run.attempt().plan.hosts[process.host].label}"
    follows = "the run may be restarted by its policy" if run.job.restarts_allowed else "the other ranks are ended too"
    body = f"{name} ends, with all that it started. {_grace([run])}\n\nThat ends the attempt: {follows}."
    if await app.push_screen_wait(Confirm(f"Kill {process.name}?", body, yes="kill")):
        _start(app, run, f"killing {process.name}", deed)


async def ask_signal(app: "RankwatchApp", run: StoredRun, process: Process | None) -> None:
    """To that process or to every worker, as the user says."""
    from rankwatch.tui.screens.dialogs.form import Field, Form

    async def deed(handle: RunHandle) -> str:
        problems = await killing.send_signal(run, handle.fleet, name, targets[whom])
        return _unless(problems, f"{name} did not reach all:", f"{name} was sent to {whom}.")

    targets = ({process.name: [process]} if process else {}) | {"every worker": run.attempt().plan.workers}
    fields = [
        Field("signal", "signal", placeholder="USR1, INT, STOP, CONT", help="A name or a number.", required=True),
        Field("to", "to", "choice", next(iter(targets)), list(targets), help="Left and right choose."),
    ]
    form = Form(
        "Send a signal", fields, lambda given: (killing.signal_name(given["signal"].strip()), given["to"]), "next"
    )
    if not (answer := await app.push_screen_wait(form)):
        return
    name, whom = answer
    harmless = {"SIGCONT": "A stopped process goes on.", "SIGSTOP": "It pauses until it gets CONT."}
    body = harmless.get(name, "Most signals end a process that does not catch them, and with it the attempt.")
    if await app.push_screen_wait(Confirm(f"Send {name} to {whom}?", body, yes="send")):
        _start(app, run, f"sending {name}", deed)


async def ask_restart(app: "RankwatchApp", run: StoredRun, origin: str = "latest") -> None:
    async def deed(handle: RunHandle) -> str:
        outcome = await restart(handle, origin, lambda step: app.doing.update({run.id: f"restarting: {step}"}))
        return f"Attempt {run.attempt().number} has started. {outcome.describe()}"

    async with app.attachments.using(run) as handle:
        looking = asyncio.create_task(preview(handle, origin))
        if not (await asyncio.wait([looking], timeout=0.5))[0]:
            working = Working("Restart", stop=looking.cancel)
            working.tell("looking at the snapshots")
            await app.push_screen(working)
            await asyncio.wait([looking])
            working.close()
        if looking.cancelled():
            return
        try:
            outcome, view = looking.result().describe(), handle.view
        except RankwatchError as error:
            app.notice(str(error), "bad")
            return
        ends = f"Attempt {view.attempt} is ended first: {_what_ends(view)}.\n\n" * can_be_killed(view)
        if await app.push_screen_wait(Confirm(f"Restart {view.name}?", ends + outcome, yes="restart")):
            _start(app, run, f"restarting {view.name}", deed)


async def ask_remove(app: "RankwatchApp", chosen: Sequence[tuple[StoredRun, RunStatus]]) -> None:
    async def errand() -> str:
        remarks, problems = [], []
        for run, _ in chosen:
            app.doing[run.id] = "removing"
            try:
                async with fleet_for(run.job, app.prompter) as fleet:
                    remarks += await remove_run(run, fleet, await refresh(run, fleet))
            except RankwatchError as error:
                problems.append(str(error).replace("--force", f"--force to `rankwatch rm {run.id}`"))
            finally:
                app.doing.pop(run.id, None)
        return _unless(problems, "Not everything was removed:", "\n".join([f"Removed {what}.", *remarks[:3]]))

    what = chosen[0][1].name if len(chosen) == 1 else plural(len(chosen), "run")
    lines = [f"{view.name} ({view.id}), {view.state}" for _, view in chosen]
    body = ["The logs and records of these go, here and on their hosts:", *lines, "", "The job's own files stay."]
    if await app.push_screen_wait(Confirm(f"Remove {what}?", "\n".join(body), yes="remove")):
        app.carry_out(f"removing {what}", errand())
