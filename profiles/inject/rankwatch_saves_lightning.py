"""The saves of Lightning's Trainer, and resuming it."""

import functools
import inspect
import os
import re
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Dict, Optional, Sequence

import rankwatch_records as records
import rankwatch_saves as saves

if TYPE_CHECKING:
    from lightning.pytorch import Trainer

_fits = 0


def _describe(
    trainer: "Trainer", filepath: object = None, weights_only: object = None, *args: object, **kwargs: object
) -> Optional[saves.Save]:
    # Every rank makes the call. Unless the strategy has its own way of saving, only the first writes.
    if not trainer.is_global_zero and trainer.strategy.save_checkpoint.__qualname__ == "Strategy.save_checkpoint":
        return None
    # A later fit, such as a second fold, cannot be told which snapshot is its own.
    return saves.Save(filepath, trainer.global_step, "lightning", resumable=_fits <= 1 and not weights_only)


def _source(connector: object, checkpoint_path: object = None, *args: object, **kwargs: object) -> object:
    return checkpoint_path


@records.hook
def _with_snapshot(
    fit: Callable[..., object], args: Sequence["Trainer"], kwargs: Dict[str, object]
) -> Optional[inspect.BoundArguments]:
    global _fits
    if _is_tuning(args[0]):
        return None
    _fits += 1
    snapshot = saves.snapshot_for("lightning") if _fits == 1 else None
    if not snapshot or args[0].ckpt_path:
        return None
    signature = inspect.signature(fit)
    call = signature.bind(*args, **kwargs)
    # "last" is looked for in this start's own version_N, where there is none.
    if call.arguments.get("ckpt_path") not in (None, "last"):
        return None
    call.arguments["ckpt_path"] = snapshot
    _keep_folder(args[0], os.path.dirname(snapshot))
    # This run wrote the file, and its hyperparameters may be any object.
    if "weights_only" in signature.parameters and call.arguments.get("weights_only") is None:
        call.arguments["weights_only"] = False
    return call


def _keep_folder(trainer: "Trainer", folder: str) -> None:
    """In a new version_N, ModelCheckpoint would forget its best score, and call a worse model the best."""
    if re.search(r"/version_\d+/checkpoints$", folder):
        for saver in trainer.checkpoint_callbacks:
            if getattr(saver, "dirpath", "") is None:
                saver.dirpath = folder


def _is_tuning(trainer: "Trainer") -> bool:
    """A Tuner calls fit with a finder that ends it early."""
    return any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks)


def install(module: ModuleType) -> None:
    fit, connector = module.Trainer.fit, module._CheckpointConnector

    @functools.wraps(fit)
    def fit_or_resume(*args: "Trainer", **kwargs: object) -> object:
        call = _with_snapshot(fit, args, kwargs)
        return fit(*call.args, **call.kwargs) if call else fit(*args, **kwargs)

    saves.report_saves(module.Trainer, "save_checkpoint", _describe)
    saves.report_loads(connector, "resume_start", _source)
    module.Trainer.fit = fit_or_resume
