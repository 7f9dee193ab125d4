"""The commands of the stages that run a program, and the paths in them. Each program is the site's own."""

import posixpath
import shlex

from rankwatch.profiles.recipe import Values

SOLVER, ML_MODEL = "solver.pbtxt", "ml_model.pbtxt"
_PASSED_TO_CONVERTER = ("subsample_pct", "feature_spec_fn", "blob_creator", "num_junction_pose_s_buckets")


def inside(values: Values, name: str) -> str:
    return posixpath.join(values["experiment_dir"], name)


def lmdb_folder(values: Values) -> str:
    return posixpath.join(values["lmdb_dir"], values["experiment_group_name"], values["experiment_id"])


def multiblob(values: Values) -> list[str]:
    folders = _flags(input_dir=values["datamatrix_dir"], output_dir=lmdb_folder(values))
    optional = _flags(**{name: values.get(name) for name in _PASSED_TO_CONVERTER})
    return [*shlex.split(values["multiblob_cmd"]), *folders, "--alsologtostderr", *optional]


def train(values: Values, has_gpu: bool) -> list[str]:
    """On a restart, the profile adds `--snapshot`."""
    gpu = values.get("gpu", "0" if has_gpu else "none")
    flags = _flags(solver=inside(values, SOLVER), gpu=None if gpu == "none" else gpu)
    return [*shlex.split(values["caffe_cmd"]), "train", *flags]


def evaluate(values: Values) -> list[str]:
    size = _flags(
        description=f"{values['experiment_group_name']}_{values['experiment_id']}",
        max_samples=values["eval_num_events"],
        mapreduce_num_workers=values["eval_num_workers"],
    )
    what = _flags(
        model_override_fn=inside(values, ML_MODEL), app=values["eval_app"], dataset=values.get("eval_dataset")
    )
    return [*shlex.split(values["eval_cmd"]), *size, "--pipedream", *what]


def _flags(**values: str | None) -> list[str]:
    return [word for name, value in values.items() if value for word in (f"--{name}", value)]
