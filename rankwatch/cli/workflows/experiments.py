"""What `pipeline`, `caffe` and `experiments` share: their flags, and starting and following experiments."""

import argparse
import asyncio
import shlex
from collections.abc import Iterable

from rankwatch.api.experiments import (
    AsyncExperiments,
    DryRun,
    ExperimentRequest,
    begin,
    dry_run,
    read_assignments,
    read_grid,
)
from rankwatch.api.workflows import CUT_SHORT
from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.plain import experiment_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.cli.workflows.attach import add_watching_flags, attach
from rankwatch.structs import replace
from rankwatch.typed_json import to_json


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
    add_job_flags(parser, [name for name in job_flags if name not in ("slurm", "wait")])
    add_watching_flags(parser, dry_run="do the set-up, and print the commands")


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
    if args.dry_run:
        with Progress() as progress:
            dry_runs, remarks = asyncio.run(dry_run(request, prompter_for(progress), progress))
        for remark in remarks:
            output.say(remark)
        _print_dry_runs(dry_runs, bool(request.grid), args.json)
        return 0
    with Progress() as progress:
        experiments, remarks = asyncio.run(begin(request, prompter_for(progress), progress))
    for remark in remarks:
        output.say(remark)
    return follow(experiments, args, as_group=bool(request.grid))


def follow(experiments: AsyncExperiments, args: argparse.Namespace, as_group: bool) -> int:
    """Returns the exit status: 0 if all have succeeded, or go on."""

    notes, interrupted = asyncio.run(attach(experiments, args, lambda: experiment_text.narrate(experiments)))
    statuses = experiments.statuses()
    if args.detach and not args.json:
        output.show("\n".join(status.id for status in statuses))
    elif statuses:
        experiment_text.print_experiments(statuses, as_group, args.json)
    cut_short = [status for status in statuses if status.state in CUT_SHORT]
    for status in cut_short if args.json or as_group else ():
        output.say("\n".join([f"{status.label}:", *experiment_text.why(status)]))
    for note in notes:
        output.say(note)
    return interrupted or int(bool(cut_short))


def _print_dry_runs(dry_runs: list[DryRun], as_group: bool, as_json: bool) -> None:
    if as_json:
        known = [{key: value for key, value in to_json(found).items() if value is not None} for found in dry_runs]
        documents = [document | {"dry_run": True} for document in known]
        output.print_json({"experiments": documents} if as_group else documents[0])
        return
    for found in dry_runs:
        output.show(f"{found.model_dir} is set up. Nothing is started; its stages would run:")
        for step in found.commands:
            output.show(f"{step.stage} on {','.join(step.hosts)}: {shlex.join(step.command) or 'built into rankwatch'}")
