"""The saves and loads of torch.distributed.checkpoint. async_save calls save, from a thread or a process."""

from types import ModuleType

import rankwatch_saves as saves


def _folder(state_dict: object = None, *args: object, **kwargs: object) -> object:
    storage = kwargs.get("storage_writer") or kwargs.get("storage_reader") or next(iter(args), None)
    return kwargs.get("checkpoint_id") or getattr(storage, "path", None)


def _describe(*args: object, **kwargs: object) -> saves.Save:
    return saves.Save(_folder(*args, **kwargs))


def install(module: ModuleType) -> None:
    """Given the saver's module, and then the loader's, before the package takes their functions."""
    for name in ("save", "save_state_dict"):
        if hasattr(module, name):
            saves.report_saves(module, name, _describe)
    for name in ("load", "load_state_dict"):
        if hasattr(module, name):
            saves.report_loads(module, name, _folder)
