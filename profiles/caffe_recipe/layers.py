"""Finding layers in a net, in today's spelling (`layer`) or the old one (`layers`, with types in capitals)."""

from msgspec import Struct

from rankwatch.profiles.caffe_recipe.tree import Block, Document, Scalar

_OLD_TYPES = {"DATA": "Data", "INNER_PRODUCT": "InnerProduct", "CONVOLUTION": "Convolution"}
_FILE_FIELDS = {"MultiBlobLmdbData": ("multi_blob_lmdb_data_param", "filename"), "Data": ("data_param", "source")}


def layers(net: Document) -> list[Block]:
    return net.root.blocks("layer") + net.root.blocks("layers")


def layer_type(layer: Block) -> str:
    spelled = layer.text("type")
    return _OLD_TYPES.get(spelled, spelled)


def used_in_testing(layer: Block) -> bool:
    """Whether the layer can be part of the net in the TEST phase, which is also the phase of inference."""
    if included := layer.blocks("include"):
        return any(rule.text("phase") not in ("TRAIN", "0") for rule in included)
    return not any(rule.text("phase") in ("TEST", "1") and len(rule.fields) == 1 for rule in layer.blocks("exclude"))


class DataFile(Struct, frozen=True):
    """An LMDB that a layer reads."""

    layer: Block
    settings: Block
    path: Scalar

    @property
    def base_name(self) -> str:
        return self.path.text().rstrip("/").rpartition("/")[2]


def data_files(net: Document) -> list[DataFile]:
    found = []
    for layer in layers(net):
        if names := _FILE_FIELDS.get(layer_type(layer)):
            settings = layer.block(names[0])
            found += [DataFile(layer, settings, path) for path in settings.scalars(names[1])]
    return found
