"""The numbers given to wandb.log."""

from types import ModuleType
from typing import Dict, Mapping

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_values as values

_STEP_KEYS = ("global_step", "train/global_step", "trainer/global_step", "step", "train/step", "iter", "iteration")


def _flattened(data: Mapping[object, object], prefix: str = "") -> Dict[str, object]:
    flat: Dict[str, object] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat.update(_flattened(value, f"{prefix}{key}/"))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


@records.hook
def _after_log(
    run: object, data: Mapping[object, object], step: object = None, *args: object, **kwargs: object
) -> None:
    named = _flattened(data)
    own_steps = [named.pop(key) for key in _STEP_KEYS if key in named]
    if step is None:  # wandb's own step would only count these calls.
        step = own_steps[0] if own_steps else steps.current()
    epoch = named.pop("epoch", None)
    own = {
        name: value for name, value in named.items() if not name.startswith("_") and not values.is_from_trainer(name)
    }
    values.note("wandb", own, step, epoch)


def install(wandb_run: ModuleType) -> None:
    patching.call_after(wandb_run.Run, "log", _after_log)
