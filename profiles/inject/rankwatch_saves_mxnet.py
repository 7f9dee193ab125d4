"""The saves and loads of MXNet's parameters. Modules and Gluon blocks both go through these functions."""

from types import ModuleType
from typing import Optional

import rankwatch_saves as saves


def _source(fname: object = None, *args: object, **kwargs: object) -> object:
    return fname


def _describe(fname: object = None, data: object = None, *args: object, **kwargs: object) -> Optional[saves.Save]:
    """Other arrays are saved in this way too."""
    return saves.Save(fname) if str(fname).endswith(".params") else None


def install(mxnet: ModuleType) -> None:
    saves.report_saves(mxnet.ndarray, "save", _describe)
    saves.report_loads(mxnet.ndarray, "load", _source)
