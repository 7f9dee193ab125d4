"""The steps and values of Lightning's Trainer.

We listen to its logger connector, which sees values after Lightning itself has read them from their tensors.
A callback of our own would be announced in the job's log, and pickled for ddp_spawn.
"""

import math
from types import ModuleType
from typing import TYPE_CHECKING, Dict, Mapping, Optional

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_values as values

if TYPE_CHECKING:
    from lightning.pytorch import Trainer
    from lightning.pytorch.trainer.connectors.logger_connector import _LoggerConnector as Connector


def _total_steps(trainer: "Trainer") -> Optional[int]:
    """In the unit of global_step, which counts each optimizer's steps apart."""
    limits = [trainer.max_steps]
    if trainer.lightning_module.automatic_optimization and len(trainer.optimizers) == 1:
        limits.append(trainer.estimated_stepping_batches)
    elif (trainer.max_epochs or -1) > 0:
        steps_per_batch, rest = divmod(trainer.global_step, trainer.fit_loop.epoch_loop.total_batch_idx + 1)
        if rest or not steps_per_batch:
            return None  # The optimizers take uneven turns.
        limits.append(steps_per_batch * trainer.num_training_batches * trainer.max_epochs)
    return min((int(limit) for limit in limits if 0 < limit < math.inf), default=None)


class _Listener:
    def __init__(self) -> None:
        self._scalars: Optional[Mapping[str, object]] = None  # what Lightning has just read for its loggers
        self._on_bar: Dict[str, object] = {}
        self._has_uneven_turns = False
        self._step: Optional[int] = None

    def on_batch_start(self, connector: "Connector", *args: object, **kwargs: object) -> None:
        trainer = connector.trainer
        if trainer.training and trainer.global_step != self._step:  # a new fit, or a resumed one
            self._step, self._has_uneven_turns = trainer.global_step, False
            steps.note_trainer_start(trainer.global_step, None)

    def on_batch_end(self, connector: "Connector") -> None:
        trainer = connector.trainer
        if trainer.training:
            total = None if self._has_uneven_turns else _total_steps(trainer)
            self._step, self._has_uneven_turns = trainer.global_step, total is None
            steps.note_trainer_step(trainer.global_step, total)
            self.note_bar(connector)

    def note_bar(self, connector: "Connector") -> None:
        """A value for the progress bar is read at every step, though no bar is drawn. An old one is the same object."""
        earlier, self._on_bar = self._on_bar, dict(connector._progress_bar_metrics)
        new = {name: value for name, value in self._on_bar.items() if value is not earlier.get(name)}
        _note(connector.trainer, new)

    def keep_scalars(self, scalars: Mapping[str, object]) -> None:
        if isinstance(scalars, dict):
            self._scalars = scalars
            values.expect_from_trainer([*scalars, "epoch"])

    def on_log(self, connector: "Connector", metrics: Mapping[str, object], step: Optional[int] = None) -> None:
        scalars, self._scalars = self._scalars, None
        given = metrics if scalars is None else scalars
        _note(connector.trainer, {name: value for name, value in given.items() if name not in self._on_bar})


def _note(trainer: "Trainer", named: Mapping[str, object]) -> None:
    if named and not trainer.sanity_checking:
        own = {name: value for name, value in named.items() if name not in ("epoch", "step")}
        values.note("trainer", own, trainer.global_step, trainer.current_epoch)


def install(module: ModuleType) -> None:
    listener = _Listener()
    connector = getattr(module, "_LoggerConnector", None) or module.LoggerConnector  # Lightning 1
    patching.call_after(connector, "on_batch_start", records.hook(listener.on_batch_start))
    patching.call_after(connector, "on_batch_end", records.hook(listener.on_batch_end))
    patching.call_after(connector, "on_epoch_end", records.hook(listener.note_bar))
    patching.call_after(connector, "log_metrics", records.hook(listener.on_log))
    convert = patching.with_result(module.convert_tensors_to_scalars, records.hook(listener.keep_scalars))
    vars(module)["convert_tensors_to_scalars"] = convert
