"""Counts the updates of DeepSpeed's engine. Under ZeRO, one update steps the optimizer for each group of parameters."""

from types import ModuleType
from typing import TYPE_CHECKING

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps

if TYPE_CHECKING:
    from typing import Protocol

    class Engine(Protocol):
        global_steps: int


@records.hook
def _after_set_up(engine: object, *args: object, **kwargs: object) -> None:
    steps.note_engine()


@records.hook
def _after_update(engine: "Engine", *args: object, **kwargs: object) -> None:
    steps.note_engine_update(engine, engine.global_steps - 1)


def install(engine: ModuleType) -> None:
    patching.call_after(engine.DeepSpeedEngine, "_configure_optimizer", _after_set_up)  # only in one that trains
    patching.call_after(engine.DeepSpeedEngine, "_take_model_step", _after_update)
