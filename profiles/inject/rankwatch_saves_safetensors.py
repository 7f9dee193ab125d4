"""The saves and loads of safetensors."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import rankwatch_saves as saves
else:
    import rankwatch_saves as saves


def _describe(tensors: object = None, filename: object = None, *args: Any, **kwargs: Any) -> saves.Save:
    return saves.Save(filename)


def _source(filename: object = None, *args: object, **kwargs: object) -> object:
    return filename


def install(module: Any) -> None:
    module.save_file = saves.reporting_save(module.save_file, _describe)
    module.load_file = saves.reporting_load(module.load_file, _source)
