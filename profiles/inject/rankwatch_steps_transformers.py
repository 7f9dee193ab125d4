"""The steps and values of Hugging Face's Trainer.

Every Trainer has a DefaultFlowCallback, so we listen through that. A callback of our own would be listed among the
job's, and pickled with them.
"""

from types import ModuleType
from typing import TYPE_CHECKING, Dict, List

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_values as values

if TYPE_CHECKING:
    from transformers import TrainerState


@records.hook
def _on_train_begin(callback: object, args: object, state: "TrainerState", control: object, **others: object) -> None:
    steps.note_trainer_start(int(state.global_step), int(state.max_steps))


@records.hook
def _on_step_end(callback: object, args: object, state: "TrainerState", control: object, **others: object) -> None:
    steps.note_trainer_step(int(state.global_step), int(state.max_steps))


@records.hook
def _on_log(
    callback: object, args: object, state: "TrainerState", control: object, logs: Dict[str, object], **others: object
) -> None:
    is_summary = "train_runtime" in logs and "loss" not in logs  # Its train_loss is the mean of the whole run.
    named = {} if is_summary else {name: value for name, value in logs.items() if name != "epoch"}
    values.note("trainer", named, state.global_step, state.epoch)
    values.expect_from_trainer(_logger_names([*logs, "global_step"]))


def _logger_names(names: List[str]) -> List[str]:
    """Trainer's TensorBoard and wandb callbacks write eval_loss as eval/loss, and loss as train/loss."""
    return [name.replace("_", "/", 1) if name.startswith(("eval_", "test_")) else "train/" + name for name in names]


def install(trainer_callback: ModuleType) -> None:
    flow = trainer_callback.DefaultFlowCallback
    patching.call_after(flow, "on_train_begin", _on_train_begin)
    patching.call_after(flow, "on_step_end", _on_step_end)
    patching.call_after(flow, "on_log", _on_log)
