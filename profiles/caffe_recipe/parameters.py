"""The parameters of `rankwatch caffe`. Each is a flag, a key of its job file and a line of config.txt."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rankwatch.errors import InputError, did_you_mean

STAGES = ("multiblob", "train", "trt", "eval")
WEIGHT = "bb_"


def _count(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) < 1:
        raise ValueError("give a whole number, 1 or more")
    return str(int(text))


def _percent(text: str) -> str:
    if not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", text.strip()) or float(text) > 100:
        raise ValueError("give a number from 0 to 100")
    return text.strip()


def _switch(text: str) -> str:
    word = text.strip().lower()
    if word not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError("give True or False")
    return str(word in ("true", "1", "yes", "on"))


def _program(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("close its quotes") from None
    if not words or not words[0]:
        raise ValueError("give a program, with any arguments of its own")
    return text


def _gpus(text: str) -> str:
    if not re.fullmatch(r"all|none|[0-9]{1,3}(,[0-9]{1,3})*", text):
        raise ValueError("give all, none, or numbers such as 0,1")
    return text


class Parameter(NamedTuple):
    metavar: str
    help: str
    needed_by: tuple[str, ...] = ()
    default: str | None = None
    read: Callable[[str], str] = str


PARAMETERS = {
    "solver_fn": Parameter("FILE", "the solver", ("train",)),
    "train_fn": Parameter("FILE", "the net to train", ("train",)),
    "inference_fn": Parameter("FILE", "the net to deploy", ("trt", "eval")),
    "model_override_fn": Parameter("FILE", "the evaluator's model file, which becomes ml_model.pbtxt", ("eval",)),
    "datamatrix_dir": Parameter("DIR", "the converter's input", ("multiblob",)),
    "lmdb_dir": Parameter("DIR", "the LMDBs go in DIR/GROUP/ID", ("multiblob",)),
    "subsample_pct": Parameter("PCT", "passed to the converter", read=_percent),
    "feature_spec_fn": Parameter("FILE", "passed to the converter"),
    "blob_creator": Parameter("NAME", "passed to the converter"),
    "num_junction_pose_s_buckets": Parameter("N", "outputs of the fc_output_s_buckets layers", (), "10", _count),
    "batch_size": Parameter("N", "the batch that the --bb_CLASS weights share", (), "256", _count),
    "batch_balance_test": Parameter("True|False", "balance the test_* layers too", (), "False", _switch),
    "gpu": Parameter("0,1|all|none", "Caffe's --gpu (default: 0, where the host has a GPU)", read=_gpus),
    "eval_app": Parameter("APP", "the evaluator's --app", ("eval",)),
    "eval_dataset": Parameter("NAME", "the evaluator's --dataset"),
    "eval_num_workers": Parameter("N", "the evaluator's --mapreduce_num_workers", (), "5", _count),
    "eval_num_events": Parameter("N", "the evaluator's --max_samples", (), "1000", _count),
    "multiblob_cmd": Parameter("COMMAND", "your converter", ("multiblob",), read=_program),
    "caffe_cmd": Parameter("COMMAND", "your Caffe", (), "caffe", _program),
    "eval_cmd": Parameter("COMMAND", "your evaluator", ("eval",), read=_program),
}
DEFAULTS = {name: parameter.default for name, parameter in PARAMETERS.items() if parameter.default}


def is_parameter(name: str) -> bool:
    return name in PARAMETERS or name.startswith(WEIGHT)


def check(parameters: Mapping[str, str]) -> dict[str, str]:
    """An empty value takes back a stored one."""
    checked = dict(DEFAULTS)
    for name, value in parameters.items():
        if not is_parameter(name):
            raise InputError(f"The Caffe recipe has no parameter {name}.{did_you_mean(name, list(PARAMETERS))}")
        try:
            checked |= {name: PARAMETERS[name].read(value) if name in PARAMETERS else value} if value else {}
        except ValueError as error:
            raise InputError(f"--{name} cannot be {value[:80]!r}: {error}.") from None
    return checked
