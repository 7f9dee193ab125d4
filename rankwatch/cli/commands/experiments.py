"""List experiments by group, ranked by their best loss; show one; or pick its snapshot, stop it or resume it.

`rankwatch pipeline` and `rankwatch caffe` start experiments. Each stage is a run, so `logs`, `why` and the others
take its id.
"""

import argparse
import asyncio

from rankwatch.cli import output
from rankwatch.cli.plain import experiment_text
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_for
from rankwatch.text import plural
from rankwatch.workflows.experiments import actions
from rankwatch.workflows.experiments.batch import drive_in_background
from rankwatch.workflows.experiments.status import ExperimentStatus, find_experiments, list_experiments, status_of
from rankwatch.workflows.experiments.store import Experiment

EXAMPLES = [
    "rankwatch experiments",
    "rankwatch experiments lanes/b10 --pick 4000",
    "rankwatch experiments lanes --resume",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a group, GROUP/ID, an id or its start, or `last`")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--pick", metavar="STEP", help="end the pause with this snapshot: a step, a path, or best")
    action.add_argument("--stop", action="store_true", help="kill the stage that runs, and start no more")
    action.add_argument("--resume", action="store_true", help="go on at the first unfinished stage, and watch")
    action.add_argument("--forget", action="store_true", help="take it off the list; its files and runs stay")
    parser.add_argument("--detach", "-d", action="store_true", help="with --resume: do not watch")
    parser.add_argument("--plain", action="store_true", help="with --resume: print lines in place of the screen")


def run(args: argparse.Namespace) -> int:
    if args.name is None and (args.pick is not None or args.stop or args.resume or args.forget):
        raise InputError("Name a group or an experiment. `rankwatch experiments` lists them.")
    statuses = list_experiments() if args.name is None else find_experiments(args.name)
    experiments = [Experiment(status.key) for status in statuses]
    as_group = args.name is None or args.name == statuses[0].group
    if args.resume:
        return asyncio.run(_resume(experiments, args, as_group))
    if args.forget:
        return _forget(experiments, statuses, args.json)
    if args.pick is not None:
        _pick(statuses, args.pick)
    problems = asyncio.run(actions.stop(experiments, prompter_for(Progress()))) if args.stop else []
    if problems:
        output.say("\n".join(["Not confirmed:", *problems]))
    if not statuses:
        output.say("There are no experiments yet. Start one with `rankwatch pipeline JOB.toml` or `rankwatch caffe`.")
    if args.json or args.pick is None:
        experiment_text.print_experiments(
            list(map(status_of, experiments)) if args.stop else statuses, as_group, args.json
        )
    return int(bool(problems))


def _pick(statuses: list[ExperimentStatus], wanted: str) -> None:
    for status in [status for status in statuses if status.snapshots and not status.finished] or statuses[:1]:
        output.say(f"The later stages of {status.label} get {actions.pick(status, wanted).path}.")
        drive_in_background(Experiment(status.key).plan().batch)


def _forget(experiments: list[Experiment], statuses: list[ExperimentStatus], as_json: bool) -> int:
    for experiment in experiments:
        actions.forget(experiment)
    output.say(f"Forgot {plural(len(statuses), 'experiment')}. The files on the hosts and the stages' runs stay.")
    if as_json:
        output.print_json({"forgotten": [status.label for status in statuses]})
    return 0


async def _resume(experiments: list[Experiment], args: argparse.Namespace, as_group: bool) -> int:
    from rankwatch.cli.experiments.attach import attach

    unfinished = [experiment for experiment in experiments if experiment.progress().state != "succeeded"]
    plan, state = (unfinished or experiments)[0].plan(), (unfinished or experiments)[0].progress()
    async with fleet_for(plan.home, prompter_for(Progress())) as fleet:
        if unfinished:
            await fleet.link(state.host or plan.home.hosts[0])  # This shows whether a login needs the user.
        actions.resume(unfinished)
        return await attach(experiments, fleet, args, as_group)
