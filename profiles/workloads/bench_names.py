"""The networks that the benchmarks know by name. It needs no MXNet, so a wrong name is refused before launch."""

import re
from typing import Collection, Optional

# Blocks per stage of the depths that MXNet's example has and its model zoo lacks.
DEEP_RESNETS = {"resnet200_v2": [3, 24, 36, 3], "resnet269_v2": [3, 30, 48, 8]}
BUILT_IN = (
    ["mlp", "lenet", "alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1", *DEEP_RESNETS]
    + [f"resnet{layers}_v{version}" for version in (1, 2) for layers in (18, 34, 50, 101, 152)]
    + [f"vgg{layers}{norm}" for norm in ("", "_bn") for layers in (11, 13, 16, 19)]
    + [f"densenet{layers}" for layers in (121, 161, 169, 201)]
    + [f"mobilenet{version}{width}" for version in ("", "v2_") for width in ("1.0", "0.75", "0.5", "0.25")]
)
_SPELLINGS = {"inception-v3": "inceptionv3", "mobilenet": "mobilenet1.0", "mobilenetv2": "mobilenetv2_1.0"}
_FAMILIES = {"resnet": "resnet{}_v2", "resnet-v1": "resnet{}_v1", "vgg": "vgg{}"}
_SMALLEST_EDGE = {
    "lenet": 16,
    "vgg": 32,
    "alexnet": 63,
    "squeezenet1.0": 213,
    "squeezenet1.1": 209,
    "densenet": 221,
    "inception": 299,
}
VALID_FORMS = (
    "mlp, lenet, alexnet, inception-v3, mobilenet, mobilenetv2, vgg[-11|13|16|19], resnet[-18|34|50|101|152|200|269], "
    "resnet-v1[-18|34|50|101|152], a name from MXNet's model zoo (resnet50_v1, vgg16_bn, densenet121, squeezenet1.1, "
    "mobilenet0.25), or NAME for a file symbols/NAME.py with a get_symbol function"
)


class Refused(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


def built_in(name: str, layers: int = 50) -> Optional[str]:
    """Which of BUILT_IN a name stands for. `layers` is the depth of a family's name that gives none."""
    name = name.lower()
    family = re.fullmatch(r"(resnet-v1|resnet|vgg)(?:-(\d+))?", name)
    if family:
        # The default depths, 50 and 152, are meant for resnet.
        depth = family.group(2) or (16 if name == "vgg" and layers in (50, 152) else layers)
        name = _FAMILIES[family.group(1)].format(depth)
    name = _SPELLINGS.get(name, name)
    return name if name in BUILT_IN else None


def check_network(name: str, edge: int, symbols: Collection[str], layers: int = 50) -> None:
    """`symbols` holds each NAME for which the working folder has symbols/NAME.py."""
    known = built_in(name, layers)
    if known is None:
        if name in symbols and re.fullmatch(r"\w[\w-]*", name):
            return
        depth = f" with {layers} layers" if name.lower() in _FAMILIES else ""
        raise Refused(f"There is no network {name!r}{depth}. Use {VALID_FORMS}.")
    smallest = next((size for start, size in _SMALLEST_EDGE.items() if known.startswith(start)), 1)
    if edge < smallest:
        raise Refused(f"{name} cannot take images of {edge} pixels. Use {smallest} or more.")
