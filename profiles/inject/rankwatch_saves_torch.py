"""The saves and loads of torch.save and torch.load."""

import os
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Optional

import rankwatch_records as records
import rankwatch_saves as saves

_STEP_KEYS = ("global_step", "step", "iter_num", "iteration", "iter")
_STATE_KEY = re.compile(r"model|state|optim|epoch|net|weight|bias|^(global_)?step$|^iter")
_MODEL_NAME = re.compile(r"(?i)model|ckpt|checkpoint|snapshot|weights|optim|^(ema|best|last|final|step|epoch|iter)")


def _is_state(saved: object) -> bool:
    """Jobs save data sets and predictions with torch.save too, and those are no snapshots."""
    if isinstance(saved, Mapping):
        keys = (key for key, _ in zip(saved, range(100)) if isinstance(key, str))
        return hasattr(saved, "_metadata") or any(map(_STATE_KEY.search, keys))
    return isinstance(saved, sys.modules["torch"].nn.Module)


def _describe(obj: object = None, f: object = None, *args: object, **kwargs: object) -> Optional[saves.Save]:
    path = saves.local_path(f)
    if path is None or not (_is_state(obj) or _MODEL_NAME.search(os.path.basename(path))):
        return None
    counts = (obj.get(key) for key in _STEP_KEYS) if type(obj) is dict else ()
    return saves.Save(path, next((count for count in counts if type(count) is int), None))


def _source(f: object = None, *args: object, **kwargs: object) -> object:
    return f


@records.hook
def _after_step(optimizer: object, args: object, kwargs: object) -> None:
    saves.note_optimizer_step()


def install(torch: ModuleType) -> None:
    saves.report_saves(torch, "save", _describe)
    saves.report_loads(torch, "load", _source)
    # Under both names, since pickle finds a function by the module that defines it.
    torch.serialization.save, torch.serialization.load = torch.save, torch.load
    optimizers = sys.modules["torch.optim.optimizer"]
    if hasattr(optimizers, "register_optimizer_step_post_hook"):  # PyTorch 2
        uncompiled = getattr(torch, "_disable_dynamo", lambda hook: hook)
        optimizers.register_optimizer_step_post_hook(uncompiled(_after_step))
