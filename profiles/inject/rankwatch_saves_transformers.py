"""The saves of Hugging Face's Trainer, and resuming it. No callback is told before a save, so methods are wrapped."""

import functools
import os
from types import ModuleType
from typing import TYPE_CHECKING, Optional

import rankwatch_records as records
import rankwatch_saves as saves

if TYPE_CHECKING:
    from transformers import Trainer

_trainings = 0


def _describe(
    trainer: "Trainer", model: object = None, trial: object = None, *args: object, **kwargs: object
) -> saves.Save:
    step = trainer.state.global_step
    folder = os.path.join(trainer._get_output_dir(trial=trial), "checkpoint-{}".format(step))
    # A later training, such as a second fold, cannot be told which snapshot is its own.
    return saves.Save(folder, step, "trainer", resumable=_trainings == 1 and not trainer.args.save_only_model)


@records.hook
def _snapshot_for(trainer: "Trainer", named: object) -> Optional[str]:
    global _trainings
    _trainings += 1
    snapshot = saves.snapshot_for("trainer") if _trainings == 1 else None
    # True means the last folder of output_dir, which the Trainer takes even if it was cut off.
    if named is True and snapshot:
        is_own = os.path.realpath(os.path.dirname(snapshot)) == os.path.realpath(trainer.args.output_dir)
        return snapshot if is_own else None
    return None if named else snapshot


def _source(trainer: object, checkpoint: object = None, *args: object, **kwargs: object) -> object:
    return checkpoint


def install(module: ModuleType) -> None:
    train = module.Trainer.train

    @functools.wraps(train)
    def train_or_resume(
        self: "Trainer", resume_from_checkpoint: object = None, *args: object, **kwargs: object
    ) -> object:
        return train(self, _snapshot_for(self, resume_from_checkpoint) or resume_from_checkpoint, *args, **kwargs)

    trainer = module.Trainer
    saves.report_saves(trainer, "_save_checkpoint", _describe)
    saves.report_loads(trainer, "_load_optimizer_and_scheduler", _source)
    trainer.train = train_or_resume
