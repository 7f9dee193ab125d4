"""Reads and writes the arrays in a `.caffemodel`, with no Caffe install.

The schema holds only the fields that folding touches. protobuf carries all others through unchanged.
"""

import functools
from typing import Any

import numpy as np
from google.protobuf import message
from numpy.typing import NDArray

from rankwatch.errors import InputError
from rankwatch.protobuf_schema import message_class

Array = NDArray[np.float64]

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# A packed array of floats has the wire format of bytes, and reading it so spares us a Python object for each weight.
_SCHEMA = {
    "Shape": {"dim": (1, "*int64")},
    "Blob": {"data": (5, "*bytes"), "shape": (7, "Shape"), "double_data": (8, "*bytes")},
    "Biased": {"bias_term": (2, "bool")},
    "Layer": {
        "name": (1, "bytes"),
        "top": (4, "*bytes"),
        "blobs": (7, "*Blob"),
        "convolution_param": (106, "Biased"),
        "inner_product_param": (117, "Biased"),
    },
    "Net": {"old_layers": (2, "*bytes"), "layer": (100, "*Layer")},
}


@functools.cache
def _net_class() -> Any:
    return message_class("Net", _SCHEMA)


class Weights:
    """A snapshot's arrays, by the name of their layer, which is how Caffe matches them to a net."""

    def __init__(self, data: bytes, name: str) -> None:
        if data.startswith(_HDF5_SIGNATURE):
            raise InputError(
                f"{name} is an HDF5 snapshot, which cannot be folded. "
                "Set snapshot_format: BINARYPROTO in the solver, or save it again as a .caffemodel with pycaffe."
            )
        self._net = _net_class()()
        try:
            self._net.ParseFromString(data)
        except message.DecodeError:
            self._net.Clear()
        if not self._net.layer and not self._net.old_layers:
            raise InputError(f"{name} is not a whole .caffemodel: it is cut off, or another kind of file. Use another.")
        self._layers = {_text(layer.name): layer for layer in self._net.layer if layer.blobs}
        self._removed: set[str] = set()

    def arrays(self, layer: str) -> list[Array]:
        """The layer's arrays, flat; none if the snapshot lacks the layer."""
        return [_read(blob) for blob in self._layers[layer].blobs] if layer in self._layers else []

    def replace(self, layer: str, settings: str, top: str, weight: Array, bias: Array) -> None:
        """Store a layer's new weight and bias. `settings` names its block, such as `convolution_param`."""
        stored = self._layers[layer]
        if len(stored.blobs) == 1:
            stored.blobs.add().shape.dim.append(bias.size)
            getattr(stored, settings).bias_term = True
        stored.top[:] = [top.encode("utf-8", "surrogateescape")]
        field, dtype = ("double_data", "<f8") if stored.blobs[0].double_data else ("data", "<f4")
        for blob, values in zip(stored.blobs, (weight, bias), strict=True):
            getattr(blob, field)[:] = [values.astype(dtype).tobytes()]

    def remove(self, layer: str) -> None:
        self._removed.add(layer)

    def to_bytes(self) -> bytes:
        for index in reversed(range(len(self._net.layer))):
            if _text(self._net.layer[index].name) in self._removed:
                del self._net.layer[index]
        return bytes(self._net.SerializeToString())


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _read(blob: Any) -> Array:
    chunks, width = (blob.double_data, 8) if blob.double_data else (blob.data, 4)
    data = b"".join(chunks)
    return np.frombuffer(data, f"<f{width}", len(data) // width).astype(np.float64)
