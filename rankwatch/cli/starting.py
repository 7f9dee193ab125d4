"""Launching a job from the command line, for `run` and the commands like it."""

import argparse
import asyncio
import shlex
from typing import Any

from rankwatch.backends.fleet import Fleet
from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.plain import run_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.launch import environment
from rankwatch.execution.launch.commands import Commands
from rankwatch.execution.launch.launcher import LaunchError, launch_first
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import load_profile
from rankwatch.store.run import StoredRun, create_run
from rankwatch.store.status import last_known
from rankwatch.supervisor.background import SLEEP_NOTE, hand_over
from rankwatch.text import plural


def add_launch_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("watching")
    group.add_argument("--detach", "-d", action="store_true", help="return once every process has started")
    group.add_argument("--plain", action="store_true", help="print lines in place of the screen, and exit at the end")
    group.add_argument("--dry-run", action="store_true", help="show what would start where, and start nothing")


def start(job: Job, args: argparse.Namespace) -> int:
    """Launch, then watch or detach. Returns the exit status."""
    if args.dry_run:
        _print_plan(job, args.json)
        return 0
    if args.detach:
        check_can_detach()

    async def main() -> int:
        progress = Progress()
        async with fleet_for(job, prompter_for(progress)) as fleet:
            run = await launch_new(job, fleet, progress, args.json)
            if args.detach:
                return detach(run, fleet, args.json)
            if job.has_policy:
                output.say(SLEEP_NOTE)
            from rankwatch.cli.attach import attach

            return await attach(run, fleet, args)

    return asyncio.run(main())


async def launch_new(job: Job, fleet: Fleet, progress: Progress, as_json: bool = False) -> StoredRun:
    make_plan(job, load_profile(job.profile).launch or {}, job.hosts)  # One that is too large is not even stored.
    run = create_run(job)
    try:
        with progress:
            await launch_first(run, fleet, progress)
    except LaunchError as error:
        if as_json:
            output.print_json(last_known(run).to_json() | {"error": str(error)})
        raise
    except asyncio.CancelledError:
        cleanup = (latest := run.latest()) and latest.cleanup()
        left = cleanup.problems() if cleanup else []
        output.say(
            "\n".join([f"The launch was interrupted{':' if left else ', and what had started was ended.'}", *left])
        )
        raise
    attempt = run.attempt()
    size = f"{plural(len(attempt.plan.workers), 'worker')} on {plural(len(attempt.plan.hosts), 'host')}"
    output.say(
        "\n".join([f"Run {run.id} ({job.title}) has started: {size}.", *(attempt.ready() or {}).get("warnings", [])])
    )
    return run


def detach(run: StoredRun, fleet: Fleet, as_json: bool) -> int:
    view = last_known(run)
    notes = hand_over(run, fleet.transport.needed_a_person)
    output.say("\n".join([run_text.goes_on(run.id), *notes]))
    if as_json:
        output.print_json(view.to_json() | {"supervised": run.is_supervised()})
    else:
        output.show(run.id)
    return 0


def _print_plan(job: Job, as_json: bool) -> None:
    table = load_profile(job.profile).launch or {}
    plan = make_plan(job, table, job.hosts)
    commands = Commands(job, table, plan)
    place = {
        "folder": "<the run's folder>",
        "run": "<the run's id>",
        "address": job.address or "<found at launch>",
        "port": job.port or "<a free port>",
    }
    processes: list[dict[str, Any]] = []
    for process in plan.processes:
        host = plan.hosts[process.host]
        variables = environment.process_variables(
            job, commands.table, plan, process, place | {"own_address": "<found at launch>"}
        )
        shown = job.env | dict.fromkeys(job.private_env, "<not shown>") | variables
        processes.append(
            {"role": process.role, "rank": process.rank, "host": host.label}
            | {"command": commands.shown(process, "<the run's folder>")}
            | {"env": {name: value for name, value in shown.items() if not name.startswith("RANKWATCH_")}}
        )
    if as_json:
        output.print_json({"name": job.title, "dry_run": True, "processes": processes})
        return
    folder = (
        "a folder of the run's own" if (job.sync or job.own_folder) and not job.cwd else environment.folders(job)[0]
    )
    output.show(f"Nothing is started. In {folder}, {job.title} would run:")
    for each in processes:
        words = [*(f"{name}={shlex.quote(value)}" for name, value in each["env"].items()), shlex.join(each["command"])]
        output.show(f"{each['role']} {each['rank']} on {each['host']}: {' '.join(words)}")
