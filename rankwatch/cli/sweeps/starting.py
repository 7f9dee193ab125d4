"""Starting a sweep, or showing what it would run."""

import argparse
import asyncio
import shlex

from rankwatch.backends.fleet import for_all
from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.cli.sweeps.attach import attach, detach
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_for
from rankwatch.hosts.write import to_spec
from rankwatch.workflows.sweeps import results
from rankwatch.workflows.sweeps.store import SweepPlan


def start(plan: SweepPlan, args: argparse.Namespace) -> int:
    if args.dry_run:
        _print_plan(plan, args.json)
        return 0
    if args.detach:
        check_can_detach()
        asyncio.run(_try_logins(plan))
    sweep, notes = results.create_sweep(plan)
    output.say("\n".join([*notes, sweep_text.has_started(sweep), *filter(None, [plan.note])]))
    return detach(sweep, args.json) if args.detach else attach(sweep, args)


async def _try_logins(plan: SweepPlan) -> None:
    async with fleet_for(plan.job, prompter_for()) as fleet:
        for reply in await for_all(plan.job.hosts, fleet.link):
            if isinstance(reply, Exception):
                output.say(str(reply))
        if fleet.transport.needed_a_person:
            raise InputError("A login needs your answer, so this cannot go on in the background. Leave out --detach.")


def _print_plan(plan: SweepPlan, as_json: bool) -> None:
    job = plan.job
    program = [job.workload] if job.workload else []
    runs = [
        {"point": trial.label, "hosts": to_spec(job.hosts[: trial.nodes])}
        | {"workers": trial.nodes * trial.changes.get("per_host", job.per_host or 1)}
        | {"command": shlex.join(program + trial.changes["command"])}
        for trial in plan.trials
    ]
    if as_json:
        output.print_json({"name": plan.name, "dry_run": True, "runs": runs})
    else:
        output.show("Nothing is started. These would run, one after another:")
        output.show_table(("POINT", "HOSTS", "WORKERS", "COMMAND"), (list(run.values()) for run in runs))
