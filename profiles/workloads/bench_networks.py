"""Builds a network's symbol from its name."""

import importlib
import inspect
import os
import sys
from typing import Dict, List, Sequence, Tuple

from bench_names import DEEP_RESNETS, Refused, built_in, check_network
from bench_runtime import mx


def own_symbols() -> List[str]:
    return [name[:-3] for name in os.listdir("symbols") if name.endswith(".py")] if os.path.isdir("symbols") else []


def make_symbol(name: str, image_shape: Sequence[int], classes: int, layers: int = 50) -> "mx.sym.Symbol":
    check_network(name, min(image_shape[1:]), own_symbols(), layers)
    known = built_in(name, layers)
    if known is None:
        shape = ",".join(map(str, image_shape))
        return _from_file(name, {"num_classes": classes, "num_layers": layers, "image_shape": shape})
    return mx.sym.SoftmaxOutput(_block(known, classes)(mx.sym.var("data")), name="softmax")


def argument_shapes(symbol: "mx.sym.Symbol", image_shape: Sequence[int]) -> List[Tuple[str, Tuple[int, ...]]]:
    try:
        shapes = symbol.infer_shape(data=(1, *image_shape))[0]
    except mx.MXNetError as error:
        cause = str(error).strip().splitlines()[-1]
        raise Refused(f"The network cannot take images of shape {image_shape}: {cause}. Try another size.") from None
    return list(zip(symbol.list_arguments(), shapes))


def _block(name: str, classes: int) -> "mx.gluon.HybridBlock":
    nn, zoo = mx.gluon.nn, mx.gluon.model_zoo.vision
    if name in DEEP_RESNETS:
        return zoo.ResNetV2(zoo.BottleneckV2, DEEP_RESNETS[name], [64, 256, 512, 1024, 2048], classes=classes)
    if name not in ("mlp", "lenet"):
        return zoo.get_model(name, classes=classes)
    block = nn.HybridSequential()
    if name == "mlp":
        block.add(nn.Dense(128, "relu"), nn.Dense(64, "relu"))
    else:
        for channels in (20, 50):
            block.add(nn.Conv2D(channels, 5, activation="tanh"), nn.MaxPool2D())
        block.add(nn.Dense(500, "tanh"))
    block.add(nn.Dense(classes))
    return block


def _from_file(name: str, offered: Dict[str, object]) -> "mx.sym.Symbol":
    sys.path.insert(0, os.getcwd())
    get_symbol = getattr(importlib.import_module("symbols." + name), "get_symbol", None)
    if get_symbol is None:
        raise Refused(f"symbols/{name}.py has no get_symbol function. Add one that returns the network's symbol.")
    parameters = inspect.signature(get_symbol).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    return get_symbol(**{key: value for key, value in offered.items() if takes_any or key in parameters})
