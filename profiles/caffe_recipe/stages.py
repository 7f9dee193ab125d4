"""The arguments of the stages that run a program. `command` is the site's program, with any arguments of its own."""

from collections.abc import Sequence


def multiblob_arguments(
    command: Sequence[str],
    *,
    input_dir: str,
    output_dir: str,
    subsample_pct: str | float | None = None,
    feature_spec_fn: str | None = None,
    blob_creator: str | None = None,
    num_junction_pose_s_buckets: int | None = None,
) -> list[str]:
    """Convert `--datamatrix_dir` into the experiment's LMDB folder."""
    optional = _flags(
        subsample_pct=subsample_pct,
        feature_spec_fn=feature_spec_fn,
        blob_creator=blob_creator,
        num_junction_pose_s_buckets=num_junction_pose_s_buckets,
    )
    return [*command, *_flags(input_dir=input_dir, output_dir=output_dir), "--alsologtostderr", *optional]


def train_arguments(command: Sequence[str], solver: str, gpu: str | None = None) -> list[str]:
    """Train. On a restart, the profile adds `--snapshot`."""
    return [*command, "train", *_flags(solver=solver, gpu=gpu)]


def eval_arguments(
    command: Sequence[str],
    *,
    group: str,
    experiment_id: str,
    num_events: int,
    num_workers: int,
    ml_model: str,
    app: str,
    dataset: str | None = None,
) -> list[str]:
    """Evaluate the model that the file `ml_model` describes."""
    return [
        *command,
        *_flags(description=f"{group}_{experiment_id}", max_samples=num_events, mapreduce_num_workers=num_workers),
        "--pipedream",
        *_flags(model_override_fn=ml_model, app=app, dataset=dataset),
    ]


def _flags(**values: str | float | None) -> list[str]:
    return [word for name, value in values.items() if value not in (None, "") for word in (f"--{name}", str(value))]
