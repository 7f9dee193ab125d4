"""The saves and loads of torch.save and torch.load."""

import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable, Optional

if TYPE_CHECKING:
    from . import rankwatch_records as records
    from . import rankwatch_saves as saves
else:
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


def _describe(obj: Any = None, f: object = None, *args: Any, **kwargs: Any) -> Optional[saves.Save]:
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


def install(torch: Any) -> None:
    # Under both names, since pickle finds a function by the module that defines it.
    torch.save = torch.serialization.save = saves.reporting_save(torch.save, _describe)
    torch.load = torch.serialization.load = saves.reporting_load(torch.load, _source)
    optimizers = sys.modules["torch.optim.optimizer"]
    if hasattr(optimizers, "register_optimizer_step_post_hook"):  # PyTorch 2
        uncompiled: Callable[[Any], Any] = getattr(torch, "_disable_dynamo", lambda hook: hook)
        optimizers.register_optimizer_step_post_hook(uncompiled(_after_step))
