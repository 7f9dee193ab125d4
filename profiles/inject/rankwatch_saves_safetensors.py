"""The saves and loads of safetensors."""

from types import ModuleType

import rankwatch_saves as saves


def _describe(tensors: object = None, filename: object = None, *args: object, **kwargs: object) -> saves.Save:
    return saves.Save(filename)


def _source(filename: object = None, *args: object, **kwargs: object) -> object:
    return filename


def install(module: ModuleType) -> None:
    saves.report_saves(module, "save_file", _describe)
    saves.report_loads(module, "load_file", _source)
