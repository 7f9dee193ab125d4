"""The four stages of `rankwatch caffe`, as the stage runner sees them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence

from rankwatch.errors import InputError, RankwatchError
from rankwatch.profiles.caffe_recipe import balance, commands, parameters, prototxt, rewrite
from rankwatch.profiles.caffe_recipe.commands import ML_MODEL, SOLVER, inside, lmdb_folder
from rankwatch.profiles.caffe_recipe.layers import data_files, layer_type
from rankwatch.profiles.caffe_recipe.tree import Document
from rankwatch.profiles.recipe import InputFile, Prepared, Recipe, Values
from rankwatch.text import plural

_COPIES = {
    "solver_fn": SOLVER,
    "train_fn": "train.pbtxt",
    "inference_fn": "inference.pbtxt",
    "model_override_fn": "model_override.pbtxt",
}
_MERGED_NET, _MERGED_WEIGHTS = "merged.pbtxt", "merged.caffemodel"


class CaffeRecipe(Recipe):
    inputs = _COPIES
    paths = ("datamatrix_dir", "lmdb_dir")

    def is_parameter(self, name: str) -> bool:
        return parameters.is_parameter(name)

    def check(self, given: Values) -> dict[str, str]:
        return parameters.check(given)

    def set_up(
        self, values: Values, copies: Mapping[str, InputFile], chosen: Sequence[str], ran: Collection[str]
    ) -> Prepared:
        _require(chosen, {*copies, *(values.keys() - _COPIES.keys())})
        documents = {name: prototxt.parse(*copy) for name, copy in copies.items()}
        if solver := documents.get("solver_fn"):
            rewrite.point_solver(solver, inside(values, _COPIES["train_fn"]), values["snapshots_dir"])
            if "train" in chosen and "trt" in chosen:
                _refuse_hdf5(solver)
        for net in filter(None, map(documents.get, ("train_fn", "inference_fn"))):
            rewrite.set_buckets(net, int(values["num_junction_pose_s_buckets"]))
        _edit_data_layers(documents.get("train_fn"), values, "train" in chosen, "multiblob" in (*chosen, *ran))
        written = {_COPIES[name]: document.for_caffe() for name, document in documents.items()}
        if "eval" in chosen:
            override = documents["model_override_fn"]
            merged = inside(values, _MERGED_NET), inside(values, _MERGED_WEIGHTS)
            rewrite.point_ml_model(override, documents["inference_fn"], *merged)
            written[ML_MODEL] = override.for_caffe()
        return Prepared(written, [lmdb_folder(values)] if "lmdb_dir" in values else [])

    def command(self, stage: str, values: Values, has_gpu: bool) -> list[str]:
        if stage == "multiblob":
            return commands.multiblob(values)
        if stage == "train":
            return commands.train(values, has_gpu)
        if stage == "eval":
            return commands.evaluate(values)
        return []

    async def prepare(self, stage: str, values: Values, read: Callable[[str], Awaitable[bytes]]) -> Prepared:
        if stage == "trt":
            net, snapshot = inside(values, _COPIES["inference_fn"]), values["best_snapshot"]
            inference = prototxt.parse(await read(net), net)
            return await asyncio.to_thread(_fold, inference, await read(snapshot), snapshot)
        if stage == "eval":
            try:
                await read(inside(values, _MERGED_NET))
            except FileNotFoundError:
                raise RankwatchError("There is no merged model to evaluate. Add trt to --stages.") from None
        return Prepared()


def _require(chosen: Sequence[str], known: set[str]) -> None:
    missing = {name: parameter for name, parameter in parameters.PARAMETERS.items() if name not in known}
    needs = {stage: [f"--{name}" for name in missing if stage in missing[name].needed_by] for stage in chosen}
    if lacking := [f"{stage} needs {', '.join(flags)}" for stage, flags in needs.items() if flags]:
        raise InputError(f"The stage {'; '.join(lacking)}. Add what is missing, or choose others with --stages.")


def _refuse_hdf5(solver: Document) -> None:
    """This is checked before the training, which may take days."""
    for value in solver.root.scalars("snapshot_format")[-1:]:
        if value.text() in ("HDF5", "0"):
            raise value.error("trt cannot fold HDF5 snapshots. Write BINARYPROTO here, or leave trt out of --stages.")


def _edit_data_layers(train: Document | None, values: Values, trains: bool, converts: bool) -> None:
    prefix = parameters.WEIGHT
    weights = {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
    if train is None:
        if weights:
            raise InputError(f"--bb_{min(weights)} needs --train_fn, whose data files define the classes.")
        return
    if "lmdb_dir" in values:
        rewrite.move_data(train, lmdb_folder(values), stock_layers=converts)
    elif trains and any(layer_type(file.layer) != "Data" for file in data_files(train)):
        raise InputError("The stage train needs --lmdb_dir, since the net has MultiBlobLmdbData layers. Add it.")
    balance.balance_batches(train, weights, int(values["batch_size"]), test_too=values["batch_balance_test"] == "True")


def _fold(inference: Document, snapshot: bytes, name: str) -> Prepared:
    from rankwatch.profiles.caffe_recipe.fold import fold

    merged = fold(inference, snapshot, name)
    log = [f"Merging {name}", *(f"Folded {gone} into {kept}." for gone, kept in merged.folded.items())]
    log.append(f"Wrote {_MERGED_NET} and {_MERGED_WEIGHTS}, with {plural(len(merged.folded), 'layer')} folded.")
    warnings = [f"The layer {layer} is not folded: {why}." for layer, why in merged.left.items()]
    return Prepared({_MERGED_WEIGHTS: merged.weights, _MERGED_NET: merged.net}, log=log, warnings=warnings)


RECIPE = CaffeRecipe()
