"""The edits that point an experiment's copies of the prototxt files at its own folders.

Each edits a document in place, and may be repeated. Paths are those on the host that runs the stages.
"""

import posixpath

from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe.layers import data_files, layer_type, layers
from rankwatch.profiles.caffe_recipe.tree import Block, Document


def point_solver(solver: Document, train_file: str, snapshots_dir: str) -> None:
    """Train the copied net, and save snapshots as `snapshots_dir/_iter_N.caffemodel`."""
    # Caffe refuses a solver that names its training net in more than one way.
    for rival in ("train_net", "net_param", "train_net_param"):
        solver.root.comment_out(rival)
    solver.root.set("net", train_file)
    solver.root.set("snapshot_prefix", snapshots_dir.rstrip("/") + "/")


def move_data(train: Document, lmdb_dir: str, *, stock_layers: bool) -> None:
    """Read each LMDB from `lmdb_dir`. `stock_layers` moves `Data` layers too: the multiblob stage runs or has run."""
    for file in data_files(train):
        if stock_layers or layer_type(file.layer) != "Data":
            file.path.assign(posixpath.join(lmdb_dir, file.base_name))


def set_buckets(net: Document, buckets: int) -> None:
    """Give each InnerProduct layer named `fc_output_s_buckets*` that many outputs."""
    if buckets < 1:
        raise InputError(f"--num_junction_pose_s_buckets is {buckets}. Give 1 or more.")
    for layer in layers(net):
        if layer_type(layer) == "InnerProduct" and layer.text("name").startswith("fc_output_s_buckets"):
            layer.ensure_block("inner_product_param").set("num_output", buckets)


def input_size(inference: Document) -> int:
    """The first dimension of the net's input that is not 1."""
    root = inference.root
    shapes = [layer.block("input_param").block("shape") for layer in layers(inference) if layer_type(layer) == "Input"]
    # Nets from before the Input layer declare their input at the top.
    dimensions = [*shapes, root.block("input_shape")][0].scalars("dim") or root.scalars("input_dim")[:4]
    if not dimensions:
        raise InputError(f"{root.source.name} has no Input layer with a shape, which input_size needs. Add one.")
    return next((size for dimension in dimensions if (size := dimension.integer()) != 1), 1)


def point_ml_model(override: Document, inference: Document, merged_net: str, merged_weights: str) -> None:
    """Turn the `--model_override_fn` document into `ml_model.pbtxt`, which names the merged files."""
    size = input_size(inference)
    interface = _find(override.root, "[*.InferenceInterfaceFormat.ext]")
    caffe = interface
    for name in (
        "inference_options",
        "[*.WrapperWithFallbackOptions.ext]",
        "cpu_options",
        "[*.CaffeWrapperOptions.ext]",
    ):
        caffe = _find(caffe, name)
    interface.set("input_size", size)
    caffe.set("model_file", merged_net)
    caffe.set("params_file", merged_weights)


def _find(parent: Block, wanted: str) -> Block:
    """The first block below `parent` of that name; `[*.` stands for any package."""
    for name, block in parent.walk():
        if name == wanted or (wanted[0] == name[0] == "[" and f".{name[1:-1].strip()}]".endswith(wanted[2:])):
            return block
    raise parent.error(
        f"there is no block {wanted} in here. Add it: rankwatch cannot, since the package names of "
        "[*.InferenceInterfaceFormat.ext] > inference_options > [*.WrapperWithFallbackOptions.ext] > cpu_options > "
        "[*.CaffeWrapperOptions.ext] are your site's."
    )
