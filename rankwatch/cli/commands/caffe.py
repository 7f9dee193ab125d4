"""Prepare, train, fold and evaluate a Caffe model, as an experiment with the stages multiblob, train, trt and eval.

The prototxt files are copied in, and only the copies are edited. A flag is needed only if a chosen stage uses it.
A data file train_Left.lmdb defines the flag --bb_left WEIGHT: the class's share of --batch_size.
Flags take - or _ alike, and each is also a key of the job file.
"""

import argparse
from pathlib import Path

from rankwatch.api.experiments import CAFFE_PARAMETERS, caffe_request
from rankwatch.cli.workflows.experiments import add_experiment_flags, start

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
    for name, parameter in CAFFE_PARAMETERS.items():
        text = parameter.help + (f" (default {parameter.default})" if parameter.default else "")
        bare = {"nargs": "?", "const": "True"} if parameter.default == "False" else {}
        group.add_argument("--" + name.replace("_", "-"), metavar=parameter.metavar, help=text, **bare)  # type: ignore[arg-type]
    add_experiment_flags(parser, (*_JOB_FLAGS, "notify", "transport"))
    parser.set_defaults(flag_prefix="--bb-")


def run(args: argparse.Namespace) -> int:
    names = [name for name in vars(args) if name in CAFFE_PARAMETERS or name.startswith("bb_")]
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    return start(caffe_request(args.job_file, given), args)
