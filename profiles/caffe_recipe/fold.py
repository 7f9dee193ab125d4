"""Folds each BatchNorm, and the Scale after it, into the Convolution or InnerProduct before it.

At inference both multiply each channel by a constant and add another, which the layer before can do for free.
"""

from collections import Counter

import numpy as np
from msgspec import Struct

from rankwatch.profiles.caffe_recipe.caffemodel import Array, Weights
from rankwatch.profiles.caffe_recipe.layers import layer_type, layers, used_in_testing
from rankwatch.profiles.caffe_recipe.tree import Block, Document

_SETTINGS = {"Convolution": "convolution_param", "InnerProduct": "inner_product_param"}
_DEFAULT_EPS = 1e-5


class Merged(Struct, frozen=True):
    net: bytes  # merged.pbtxt
    weights: bytes  # merged.caffemodel
    folded: dict[str, str]  # each layer that is gone -> the layer that took it in
    left: dict[str, str]  # each layer that could not be folded -> why


def fold(inference: Document, snapshot: bytes, snapshot_name: str) -> Merged:
    """Merge a net (which is edited in place) and its `.caffemodel` into a pair that gives the same outputs."""
    merger = _Merger(inference, Weights(snapshot, snapshot_name))
    # Whatever overflows is caught by looking at the result.
    with np.errstate(all="ignore"):
        for layer in _connect(inference):
            if layer.type == "BatchNorm":
                merger.fold_with_scale(layer)
    return Merged(inference.for_caffe(), merger.weights.to_bytes(), merger.folded, merger.left)


class _Blob(Struct, eq=False):
    """One value of a blob. A layer that works in place reads one and writes the next, under the same name."""

    writer: "_Layer | None"
    readers: list["_Layer"] = []


class _Layer(Struct, eq=False):
    block: Block
    name: str
    type: str
    inputs: list[_Blob] = []
    outputs: list[_Blob] = []


class _CannotFold(Exception):
    """Its text is the reason."""


def _connect(net: Document) -> list[_Layer]:
    latest: dict[str, _Blob] = {}
    connected = []
    for block in layers(net):
        layer = _Layer(block, block.text("name"), layer_type(block))
        connected.append(layer)
        if used_in_testing(block):
            layer.inputs = [latest.setdefault(name, _Blob(None)) for name in block.texts("bottom")]
            for blob in layer.inputs:
                blob.readers.append(layer)
            for name in block.texts("top"):
                latest[name] = _Blob(layer)
                layer.outputs.append(latest[name])
    return connected


class _Merger:
    def __init__(self, net: Document, weights: Weights) -> None:
        self.net = net
        self.weights = weights
        self.folded: dict[str, str] = {}
        self.left: dict[str, str] = {}
        used = [block for block in layers(net) if used_in_testing(block)]
        self.layer_names = Counter(block.text("name") for block in used)
        self.weight_names = Counter(name for block in used for name in _weight_names(block))

    def fold_with_scale(self, norm: _Layer) -> None:
        if self.try_fold(norm):
            for reader in norm.outputs[0].readers:
                if reader.type == "Scale":
                    self.try_fold(reader)

    def try_fold(self, layer: _Layer) -> bool:
        try:
            target = self.target_of(layer)
            arrays = self.weights.arrays(layer.name)
            factor, shift = (_norm_terms if layer.type == "BatchNorm" else _scale_terms)(layer.block, arrays)
            weight, bias = _scaled(target, self.weights.arrays(target.name), factor, shift)
        except _CannotFold as reason:
            self.left[layer.name] = str(reason)
            return False
        top, settings = layer.block.text("top"), _SETTINGS[target.type]
        self.weights.replace(target.name, settings, top, weight, bias)
        self.weights.remove(layer.name)
        if not target.block.block(settings).boolean("bias_term", True):
            target.block.block(settings).set("bias_term", True)
        # The readers further on, and whoever asks the net for its output, know the blob by this name.
        target.block.set("top", top)
        target.outputs = layer.outputs
        target.outputs[0].writer = target
        self.net.root.remove(layer.block)
        self.folded[layer.name] = target.name
        return True

    def target_of(self, layer: _Layer) -> _Layer:
        """The layer that can take this one in without changing what any other layer sees."""
        if not used_in_testing(layer.block):
            raise _CannotFold("it is used only in training")
        if len(layer.inputs) != 1 or len(layer.outputs) != 1:
            raise _CannotFold("it does not have exactly one bottom and one top")
        blob = layer.inputs[0]
        target = blob.writer
        if target is None or target.type not in _SETTINGS:
            before = f"the {target.type} layer {target.name}" if target else "the net's input"
            raise _CannotFold(f"it follows {before}, not a Convolution or InnerProduct")
        if others := [reader.name for reader in blob.readers if reader is not layer]:
            raise _CannotFold(f"its input is also read by {', '.join(others)}")
        if len(target.outputs) != 1:
            raise _CannotFold(f"{target.name} has several tops")
        for part in (target, layer):
            if self.layer_names[part.name] > 1 or any(self.weight_names[n] > 1 for n in _weight_names(part.block)):
                raise _CannotFold(f"{part.name} shares its weights with another layer")
            rules = part.block.blocks("include") + part.block.blocks("exclude")
            if any(entry.name != "phase" for rule in rules for entry in rule.fields):
                raise _CannotFold(f"{part.name} is used only at some stages or levels")
        return target


def _weight_names(layer: Block) -> list[str]:
    return [name for param in layer.blocks("param") if (name := param.text("name"))]


def _norm_terms(layer: Block, arrays: list[Array]) -> tuple[Array, Array]:
    settings = layer.block("batch_norm_param")
    if not settings.boolean("use_global_stats", True):
        raise _CannotFold("it uses each batch's own statistics (use_global_stats: false)")
    if not arrays:
        raise _CannotFold("the snapshot has no weights for it")
    if len(arrays) != 3 or arrays[0].size != arrays[1].size or arrays[2].size != 1:
        raise _CannotFold("its weights are not the mean, variance and factor of a stock BatchNorm")
    # Caffe stores running sums, and in the third blob what to divide them by.
    sums_to_means = 1 / arrays[2][0] if arrays[2][0] else 0.0
    mean, variance = arrays[0] * sums_to_means, arrays[1] * sums_to_means
    factor = 1 / np.sqrt(variance + settings.number("eps", _DEFAULT_EPS))
    return factor, -mean * factor


def _scale_terms(layer: Block, arrays: list[Array]) -> tuple[Array, Array]:
    settings = layer.block("scale_param")
    if settings.integer("axis", 1) != 1 or settings.integer("num_axes", 1) != 1:
        raise _CannotFold("it does not scale by channel")
    if len(arrays) != 1 + settings.boolean("bias_term", False) or arrays[0].size != arrays[-1].size:
        raise _CannotFold("the snapshot has no weights that fit it")
    return arrays[0], arrays[1] if len(arrays) == 2 else np.zeros_like(arrays[0])


def _scaled(target: _Layer, arrays: list[Array], factor: Array, shift: Array) -> tuple[Array, Array]:
    """The weight and bias with which `target` gives `factor` x its output + `shift`."""
    settings = target.block.block(_SETTINGS[target.type])
    if settings.integer("axis", 1) != 1:
        raise _CannotFold(f"the outputs of {target.name} are not along the channel axis")
    channels = settings.integer("num_output", 0)
    if not (
        0 < channels == factor.size
        and len(arrays) == 1 + settings.boolean("bias_term", True)
        and arrays[0].size >= channels
        and arrays[0].size % channels == 0
        and all(bias.size == channels for bias in arrays[1:])
    ):
        raise _CannotFold(f"the snapshot has no weights that fit {target.name}")
    if settings.boolean("transpose", False):
        weight = arrays[0].reshape(-1, channels) * factor
    else:
        # One row for each output channel, with or without groups.
        weight = arrays[0].reshape(channels, -1) * factor[:, None]
    bias = arrays[1] * factor + shift if len(arrays) == 2 else shift
    if not all(np.isfinite(values.astype(np.float32)).all() for values in (weight, bias)):
        raise _CannotFold("the folded weights would not be finite")
    return weight, bias
