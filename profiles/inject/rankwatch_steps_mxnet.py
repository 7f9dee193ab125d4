"""Counts the updates of MXNet's Module and of Gluon's Trainer."""

from types import ModuleType

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_tracing as tracing


@records.hook
def _after_update(updater: object, *args: object, **kwargs: object) -> None:
    steps.note_update(updater)
    tracing.after_update("mxnet", updater)


@records.hook
def _after_forward(module: object, *args: object, **kwargs: object) -> None:
    steps.note_batch()


def install(mxnet: ModuleType) -> None:
    patching.call_after(mxnet.gluon.Trainer, "_update", _after_update)  # Both step() and update() end in it.
    if hasattr(mxnet, "module"):  # MXNet 2 has none.
        patching.call_after(mxnet.module.Module, "update", _after_update)
        patching.call_after(mxnet.module.Module, "forward", _after_forward)
