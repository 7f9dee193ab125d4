"""Counts the updates of DeepSpeed's engine. Under ZeRO, one update steps the optimizer for each group of parameters."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import rankwatch_patching as patching
    from . import rankwatch_records as records
    from . import rankwatch_steps as steps
else:
    import rankwatch_patching as patching
    import rankwatch_records as records
    import rankwatch_steps as steps


@records.hook
def _after_set_up(engine: object, *args: object, **kwargs: object) -> None:
    steps.note_engine()


@records.hook
def _after_update(engine: Any, *args: Any, **kwargs: Any) -> None:
    steps.note_engine_update(engine, engine.global_steps - 1)


def install(engine: Any) -> None:
    patching.call_after(engine.DeepSpeedEngine, "_configure_optimizer", _after_set_up)  # only in one that trains
    patching.call_after(engine.DeepSpeedEngine, "_take_model_step", _after_update)
