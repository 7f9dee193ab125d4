"""The saves of Hugging Face's Trainer, and resuming it. No callback is told before a save, so methods are wrapped."""

import functools
import os
from typing import TYPE_CHECKING, Any, Optional

if TYPE_CHECKING:
    from . import rankwatch_records as records
    from . import rankwatch_saves as saves
else:
    import rankwatch_records as records
    import rankwatch_saves as saves

_trainings = 0


def _describe(trainer: Any, model: object = None, trial: object = None, *args: Any, **kwargs: Any) -> saves.Save:
    step = trainer.state.global_step
    folder = os.path.join(trainer._get_output_dir(trial=trial), "checkpoint-{}".format(step))
    # A later training, such as a second fold, cannot be told which snapshot is its own.
    return saves.Save(folder, step, "trainer", resumable=_trainings == 1 and not trainer.args.save_only_model)


@records.hook
def _snapshot_for(trainer: Any, named: object) -> Optional[str]:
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


def install(module: Any) -> None:
    train = module.Trainer.train

    @functools.wraps(train)
    def train_or_resume(self: Any, resume_from_checkpoint: object = None, *args: Any, **kwargs: Any) -> Any:
        return train(self, _snapshot_for(self, resume_from_checkpoint) or resume_from_checkpoint, *args, **kwargs)

    trainer = module.Trainer
    trainer._save_checkpoint = saves.reporting_save(trainer._save_checkpoint, _describe)
    trainer._load_optimizer_and_scheduler = saves.reporting_load(trainer._load_optimizer_and_scheduler, _source)
    trainer.train = train_or_resume
