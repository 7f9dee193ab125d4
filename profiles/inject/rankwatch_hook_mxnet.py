"""Times `Module.fit` and Gluon loops. MXNet's calls only queue work, so each phase ends by waiting for the engine."""

import functools
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Dict, Iterator, Optional, Sequence

import rankwatch_hooks as hooks
import rankwatch_patching as patching
import rankwatch_trace as trace

if TYPE_CHECKING:
    from mxnet.gluon import Trainer
    from mxnet.io import DataBatch, DataIter
    from mxnet.module import BaseModule


class _TimedData:
    """Stands for the training iterator inside `fit`."""

    def __init__(self, data: "DataIter", owner: "MXNetHooks") -> None:
        self._data = data
        self._next = owner.timed(next, trace.BATCH_READ)
        self._reset = owner.timed(lambda: data.reset(), trace.BATCH_READ)
        self._recorder = owner.recorder
        self._batches: Optional[Iterator[object]] = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._data, name)

    def __iter__(self) -> "_TimedData":
        if self._batches is None:
            self._recorder.restart_batch()  # Set-up time does not count toward the first batch.
        self._batches = iter(self._data)
        return self

    def __next__(self) -> object:
        return self._next(self._batches)

    def reset(self) -> None:
        self._recorder.restart_batch()  # Validation and checkpoints do not count toward the next batch.
        self._reset()


class MXNetHooks(hooks.Hooks):
    def __init__(self, mxnet: ModuleType, folder: str, numbering: Optional[Callable[[], int]] = None) -> None:
        super().__init__("mxnet", folder, numbering)
        self._reads_untimed = False  # in a `fit` that began before we did, whose iterator is out of reach
        self._network: Optional[int] = None  # the id of the first Gluon block in a batch
        self._mxnet = mxnet
        self._tracelen = 0
        self._arsize: Optional[int] = None

    def is_jobs_error(self, error: Exception) -> bool:
        return isinstance(error, self._mxnet.MXNetError)

    def switch(self, phase: int) -> int:
        self._mxnet.nd.waitall()
        return self.recorder.switch(phase)

    def timed(self, call: Callable[..., object], phase: int) -> Callable[..., object]:
        return self.wrap(call, lambda args, kwargs: self.switch(phase), self.leave)

    def _before_forward(self, args: Sequence["DataBatch"], kwargs: Dict[str, "DataBatch"]) -> int:
        batch = args[0] if args else kwargs["data_batch"]
        self._tracelen = sum(
            patching.input_size(part.data) or 0 for part in (batch if isinstance(batch, list) else [batch])
        )
        if self._reads_untimed:
            self.count_untimed_as(trace.BATCH_READ)
        return self.switch(trace.FORWARD)

    def _before_updater(self, args: object, kwargs: object) -> Optional[int]:
        """An optimizer that runs on this worker counts as optimizer time. One on a server counts as waiting."""
        return self.switch(trace.OPTIMIZER) if self.recorder.current == trace.GRADIENT_ALLREDUCE else None

    def _after_update(self, module: "BaseModule", outer: int) -> None:
        self.switch(outer)
        if self._arsize is None:
            self._arsize = _gradient_values(module)
        self.recorder.end_batch(self._tracelen, self._arsize)

    def _timed_methods(self, module: "BaseModule") -> Dict[str, Callable[..., object]]:
        self._arsize = None
        return {
            "forward_backward": self.wrap(module.forward_backward, self._before_forward, self.leave),
            "backward": self.timed(module.backward, trace.BACKWARD),
            "update": self.wrap(
                module.update,
                lambda args, kwargs: self.switch(trace.GRADIENT_ALLREDUCE),
                lambda outer, result: self._after_update(module, outer),
            ),
        }

    def install(self) -> None:
        base = self._mxnet.module.BaseModule
        untimed_fit = base.fit

        @functools.wraps(untimed_fit)
        def fit(module: "BaseModule", train_data: "DataIter", *args: object, **kwargs: object) -> object:
            self._reads_untimed = False
            methods = self.guarded(self._timed_methods, module)
            if methods is None:
                return untimed_fit(module, train_data, *args, **kwargs)
            # On the instance, so that a subclass's own methods are timed whole.
            own = {name: vars(module)[name] for name in methods if name in vars(module)}
            vars(module).update(methods)
            try:
                return untimed_fit(module, _TimedData(train_data, self), *args, **kwargs)
            finally:
                for name in methods:
                    vars(module).pop(name, None)
                vars(module).update(own)

        self.patches.set(base, "fit", fit)
        self.patch(self._mxnet.optimizer.Updater, "__call__", self._before_updater, self.leave)
        self._install_for_gluon()

    def install_between_steps(self) -> None:
        self.install()
        frame = sys._getframe().f_back
        while frame and not (frame.f_code.co_name == "fit" and frame.f_code.co_filename.endswith("/base_module.py")):
            frame = frame.f_back
        if frame:
            module, self._reads_untimed = frame.f_locals["self"], True
            for name, method in self._timed_methods(module).items():
                self.patches.set(module, name, method)
            self.patch(module, "score", lambda args, kwargs: True, lambda token, result: self.recorder.restart_batch())

    def _install_for_gluon(self) -> None:
        """From one update to the next `autograd.record()` counts as reading; from there to backward() as forward."""
        mxnet, trainer = self._mxnet, self._mxnet.gluon.Trainer
        self.patch(mxnet.autograd, "record", self._before_record, self.leave)
        self.patch(mxnet.gluon.Block, "__call__", self._before_block, lambda token, result: self._after_evaluation())
        for owner in (mxnet.autograd, mxnet.nd.NDArray):
            self.patch(owner, "backward", self._before_gluon_backward, self.leave)
        self.patch(trainer, "_allreduce_grads", self._before_gluon_sync, self.leave)
        self.patch(trainer, "_update", self._before_gluon_update, self._after_gluon_update)

    def _before_record(self, args: object, kwargs: object) -> None:
        if self.recorder.current == trace.UNTIMED:
            if self._network is None:  # Set-up time does not count toward the first batch.
                self.recorder.restart_batch()
            self.count_untimed_as(trace.BATCH_READ)
            self._tracelen = 0
        self.switch(trace.FORWARD)

    def _before_block(self, args: Sequence[object], kwargs: object) -> Optional[bool]:
        if self.recorder.current == trace.FORWARD and not self._tracelen:
            self._network, self._tracelen = id(args[0]), patching.input_size(args[1:]) or 0
        is_evaluation = self.recorder.current == trace.UNTIMED and id(args[0]) == self._network
        return True if is_evaluation else None

    def _after_evaluation(self) -> None:
        self.switch(trace.UNTIMED)
        self.recorder.restart_batch()

    def _before_gluon_backward(self, args: object, kwargs: object) -> int:
        if self.recorder.current == trace.UNTIMED:  # The job took `record` by name before we could wrap it.
            self.count_untimed_as(trace.FORWARD)
        self.switch(trace.BACKWARD)
        return trace.OPTIMIZER

    def _before_gluon_sync(self, args: object, kwargs: object) -> int:
        return self.switch(trace.GRADIENT_ALLREDUCE)

    def _before_gluon_update(self, args: Sequence["Trainer"], kwargs: object) -> "Optional[Trainer]":
        """A second trainer's update, with no backward() of its own, begins no row."""
        if self.recorder.current == trace.UNTIMED:
            return None
        self.switch(trace.GRADIENT_ALLREDUCE)
        return args[0]

    def _after_gluon_update(self, trainer: "Trainer", result: object) -> None:
        self.switch(trace.UNTIMED)
        if self._arsize is None:
            reduced = [weight for weight in trainer._params if weight.grad_req != "null"] if trainer._kvstore else []
            self._arsize = sum(patching.input_size(weight) or 0 for weight in reduced)
        self.recorder.end_batch(self._tracelen, self._arsize)


def _gradient_values(module: "BaseModule") -> int:
    module = getattr(module, "_curr_module", module)  # a BucketingModule
    if getattr(module, "_kvstore", None) is None:
        return 0
    return sum(int(copies[0].size) for copies in module._exec_group.grad_arrays if copies[0] is not None)


HOOKS = MXNetHooks


def install(mxnet: ModuleType) -> None:
    MXNetHooks(mxnet, os.environ["RANKWATCH_TRACE_DIR"]).install()
