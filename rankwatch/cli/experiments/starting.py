"""Starting experiments from the flags of `pipeline` or `caffe`, or showing what they would run."""

import argparse
import asyncio
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.plain import experiment_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_for
from rankwatch.workflows.experiments import batch, planning
from rankwatch.workflows.experiments.best import rank_snapshots
from rankwatch.workflows.experiments.folder import best_values
from rankwatch.workflows.experiments.request import ExperimentRequest, read_assignments, read_grid
from rankwatch.workflows.experiments.setting_up import job_for


def add_experiment_flags(parser: argparse.ArgumentParser, job_flags: Iterable[str]) -> None:
    group = parser.add_argument_group("the experiment, which lives in MODEL_DIR/GROUP/ID on the host")
    group.add_argument("--model-dir", metavar="DIR")
    group.add_argument("--experiment-group-name", "--group", dest="group", metavar="GROUP")
    group.add_argument("--directory-format", metavar="FORMAT", help="make the id from parameters, as in 'lr{lr}'")
    group.add_argument("--resume-experiment-id", metavar="ID", help="go on in this one, with its stored parameters")
    group.add_argument("--stages", metavar="A,B", help="only these (default: all, or from the first unfinished one)")
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="set a parameter")
    group.add_argument("--grid", action="append", default=[], metavar="KEY=V1,V2", help="try each, on a free host")
    group.add_argument("--pick", action="store_true", help="pause after training, for you to choose the snapshot")
    add_job_flags(parser, job_flags)
    watching = parser.add_argument_group("watching")
    watching.add_argument("--detach", "-d", action="store_true", help="return at once; the stages go on")
    watching.add_argument("--plain", action="store_true", help="print lines in place of the screen")
    watching.add_argument("--dry-run", action="store_true", help="do the set-up, and print the commands")


def start(request: ExperimentRequest, args: argparse.Namespace) -> int:
    """Lay the flags over the request, and see it through. Returns the exit status."""
    if args.detach:
        check_can_detach()
    settings = {name: getattr(args, name) for name in ("group", "model_dir", "directory_format")}
    request = replace(
        request,
        **{name: value for name, value in settings.items() if value is not None},
        options=options_from(args),
        given=request.given | read_assignments(args.set, "--set"),
        grid=read_grid(args.grid),
        resume_id=args.resume_experiment_id,
        chosen=args.stages,
        pick=args.pick,
    )
    return asyncio.run(_start(request, args))


async def _start(request: ExperimentRequest, args: argparse.Namespace) -> int:
    shared, progress = planning.outline(request), Progress()
    async with fleet_for(shared.home, prompter_for(progress)) as fleet:
        with progress:
            progress(f"setting up on {shared.home.hosts[0].label}")
            drafts = await planning.draft(request, shared, fleet)
            if args.detach and fleet.transport.needed_a_person:
                raise InputError("A login needed your answer, so no stage could start unattended. Leave out --detach.")
            dry_runs = [await _dry_run(each) for each in drafts] if args.dry_run else []
            experiments = [] if args.dry_run else await batch.begin(drafts)
        for remark in dict.fromkeys(remark for each in drafts for remark in each.remarks):
            output.say(remark)
        if args.dry_run:
            return _print_dry_runs(dry_runs, bool(request.grid), args.json)
        from rankwatch.cli.experiments.attach import attach

        experiment_text.say_started(drafts[0].plan, len(drafts), drafts[0].set_up.folder.path)
        return await attach(experiments, fleet, args, as_group=bool(request.grid))


async def _dry_run(draft: planning.Draft) -> dict[str, Any]:
    await batch.refuse_if_under_way(draft)
    plan, folder, record = draft.plan, draft.set_up.folder, draft.set_up.record
    stages = [stage for stage in plan.stages if stage.name in plan.chosen]
    values, best = folder.values(record.parameters), {}
    if plan.resumed and not any(stage.trains for stage in stages):
        ranking = await rank_snapshots(folder, plan.home, values)
        best = record.best = best_values(ranking.choice(record.picked), ranking.by)
    await draft.set_up.write()
    jobs = {stage.name: await job_for(plan, stage, folder, values | best) for stage in stages}
    document = {"experiment_id": plan.id, "group": plan.group, "model_dir": folder.path, "stages": plan.chosen}
    known = best | ({"best_loss": float(best["best_loss"])} if "best_loss" in best else {})
    commands = [{"stage": n, "hosts": [h.label for h in job.hosts], "command": job.command} for n, job in jobs.items()]
    return document | known | {"dry_run": True, "commands": commands}


def _print_dry_runs(documents: list[dict[str, Any]], as_group: bool, as_json: bool) -> int:
    if as_json:
        output.print_json({"experiments": documents} if as_group else documents[0])
        return 0
    for document in documents:
        output.show(f"{document['model_dir']} is set up. Nothing is started; its stages would run:")
        for each in document["commands"]:
            command = shlex.join(each["command"]) or "built into rankwatch"
            output.show(f"{each['stage']} on {','.join(each['hosts'])}: {command}")
    return 0
