"""Prepare, train, fold and evaluate a Caffe model, as an experiment with the stages multiblob, train, trt and eval.

The prototxt files are copied in, and only the copies are edited. A flag is needed only if a chosen stage uses it.
A data file train_Left.lmdb defines the flag --bb_left WEIGHT: the class's share of --batch_size.
Flags take - or _ alike, and each is also a key of the job file.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from rankwatch.cli.experiments.starting import add_experiment_flags, start
from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe.parameters import PARAMETERS, STAGES, WEIGHT, is_parameter
from rankwatch.profiles.recipe import load_recipe
from rankwatch.workflows.experiments.request import ExperimentRequest, StageRequest, read_file

EXAMPLES = [
    "rankwatch caffe site.toml --experiment_group_name lanes --solver_fn solver.prototxt --train_fn train.prototxt",
    "rankwatch caffe site.toml --stages trt,eval --resume_experiment_id b10",
    "rankwatch caffe site.toml -H n1,n2 --grid batch_size=64,256 --bb_left 1 --bb_straight 3",
]

_JOB_FLAGS = ("cwd", "env", "env_file", "setup", "conda", "timeout", "grace", "stall_after", "on_stall", "restarts")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [JOB.toml] [options] [--bb_CLASS WEIGHT ...]"
    parser.add_argument("job_file", nargs="?", type=Path, metavar="JOB.toml", help="a job file")
    group = parser.add_argument_group("the recipe")
    for name, parameter in PARAMETERS.items():
        text = parameter.help + (f" (default {parameter.default})" if parameter.default else "")
        bare = {"nargs": "?", "const": "True"} if parameter.default == "False" else {}
        group.add_argument("--" + name.replace("_", "-"), metavar=parameter.metavar, help=text, **bare)  # type: ignore[arg-type]
    add_experiment_flags(parser, (*_JOB_FLAGS, "notify", "transport"))
    parser.set_defaults(flag_prefix="--bb-")


def run(args: argparse.Namespace) -> int:
    request = _read(args.job_file) if args.job_file else ExperimentRequest()
    given = {name: value for name, value in vars(args).items() if is_parameter(name) and value is not None}
    stages = [
        StageRequest(
            name, {"per_host": 1, "profile": "caffe" if name == "train" else "plain"}, name == "train", name == "trt"
        )
        for name in STAGES
    ]
    given = {name.lower() if name.startswith(WEIGHT) else name: value for name, value in given.items()}
    return start(replace(request, recipe="caffe", stages=stages, given=given), args)


def _read(path: Path) -> ExperimentRequest:
    request = read_file(path, is_parameter)
    if request.stages:
        raise InputError(f"{path} lists stages of its own, so it is for `rankwatch pipeline`.")
    if "gpus" in request.file_options:
        raise InputError(
            f'{path}: Caffe is one process, however many GPUs it uses. Write gpu = "0,1" in place of gpus.'
        )
    beside = {
        name: path.parent / request.defaults[name] for name in load_recipe("caffe").inputs if name in request.defaults
    }
    found = {name: os.path.abspath(file) for name, file in beside.items() if file.exists()}
    return replace(request, defaults=request.defaults | found)
