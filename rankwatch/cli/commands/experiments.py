"""List experiments by group, ranked by their best loss; show one; or pick its snapshot, stop it or resume it.

`rankwatch pipeline` and `rankwatch caffe` start experiments. Each stage is a run, so `logs`, `why` and the others
take its id.
"""

import argparse
import asyncio

from rankwatch.api.experiments import AsyncExperiments, ExperimentStatus, find_experiments, list_experiments, pick
from rankwatch.cli import output
from rankwatch.cli.plain import experiment_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.cli.workflows.experiments import follow
from rankwatch.errors import InputError
from rankwatch.text import plural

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
    as_group = args.name is None or args.name == statuses[0].group
    if not statuses:
        output.say("There are no experiments yet. Start one with `rankwatch pipeline JOB.toml` or `rankwatch caffe`.")
    if args.forget:
        return _forget(statuses, args.json)
    if args.resume:
        (experiments := _open(statuses)).resume()
        return follow(experiments, args, as_group)
    problems = []
    if args.stop:
        problems = asyncio.run((experiments := _open(statuses)).stop())
        statuses = experiments.statuses()
    if problems:
        output.say("\n".join(["Not confirmed:", *problems]))
    if args.pick is not None:
        _pick(statuses, args.pick)
    if args.json or args.pick is None:
        experiment_text.print_experiments(statuses, as_group, args.json)
    return int(bool(problems))


def _open(statuses: list[ExperimentStatus]) -> AsyncExperiments:
    return AsyncExperiments([status.key for status in statuses], prompter_for())


def _pick(statuses: list[ExperimentStatus], wanted: str) -> None:
    waiting = [status for status in statuses if status.snapshots and not status.finished] or statuses[:1]
    for status in waiting:
        output.say(f"The later stages of {status.label} get {pick(status, wanted)}.")
    asyncio.run(_open(waiting).leave(log_in=True))


def _forget(statuses: list[ExperimentStatus], as_json: bool) -> int:
    _open(statuses).forget()
    output.say(f"Forgot {plural(len(statuses), 'experiment')}. The files on the hosts and the stages' runs stay.")
    if as_json:
        output.print_json({"forgotten": [status.label for status in statuses]})
    return 0
