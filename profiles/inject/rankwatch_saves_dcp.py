"""The saves and loads of torch.distributed.checkpoint. async_save calls save, from a thread or a process."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import rankwatch_saves as saves
else:
    import rankwatch_saves as saves


def _folder(state_dict: object = None, *args: Any, **kwargs: Any) -> object:
    storage = kwargs.get("storage_writer") or kwargs.get("storage_reader") or next(iter(args), None)
    return kwargs.get("checkpoint_id") or getattr(storage, "path", None)


def _describe(*args: Any, **kwargs: Any) -> saves.Save:
    return saves.Save(_folder(*args, **kwargs))


def install(module: Any) -> None:
    """Given the saver's module, and then the loader's, before the package takes their functions."""
    for name in ("save", "save_state_dict"):
        if hasattr(module, name):
            setattr(module, name, saves.reporting_save(getattr(module, name), _describe))
    for name in ("load", "load_state_dict"):
        if hasattr(module, name):
            setattr(module, name, saves.reporting_load(getattr(module, name), _folder))
