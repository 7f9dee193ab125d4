"""Times `Module.fit`. MXNet's calls only queue work, so each phase ends by waiting for the engine."""

import functools
from typing import TYPE_CHECKING, Any, Callable, Iterator, Optional

if TYPE_CHECKING:
    from . import rankwatch_hooks as hooks
    from . import rankwatch_trace as trace
else:
    import rankwatch_hooks as hooks
    import rankwatch_trace as trace


class _TimedData:
    """Stands for the training iterator inside `fit`."""

    def __init__(self, data: Any, owner: "MXNetHooks") -> None:
        self._data = data
        self._next = owner.timed(next, trace.BATCH_READ)
        self._reset = owner.timed(lambda: data.reset(), trace.BATCH_READ)
        self._recorder = owner.recorder
        self._batches: Optional[Iterator[Any]] = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)

    def __iter__(self) -> "_TimedData":
        if self._batches is None:
            self._recorder.restart_batch()  # Set-up time does not count toward the first batch.
        self._batches = iter(self._data)
        return self

    def __next__(self) -> Any:
        return self._next(self._batches)

    def reset(self) -> None:
        self._recorder.restart_batch()  # Validation and checkpoints do not count toward the next batch.
        self._reset()


class MXNetHooks(hooks.Hooks):
    def __init__(self, mxnet: Any) -> None:
        super().__init__("mxnet")
        self._mxnet = mxnet
        self._tracelen = 0
        self._arsize: Optional[int] = None

    def is_jobs_error(self, error: Exception) -> bool:
        return isinstance(error, self._mxnet.MXNetError)

    def _switch(self, phase: int) -> int:
        self._mxnet.nd.waitall()
        return self.recorder.switch(phase)

    def _leave(self, outer: int, result: Any) -> None:
        self._switch(outer)

    def timed(self, call: Callable[..., Any], phase: int) -> Callable[..., Any]:
        return self.wrap(call, lambda args, kwargs: self._switch(phase), self._leave)

    def _before_forward(self, args: Any, kwargs: Any) -> int:
        batch = args[0] if args else kwargs["data_batch"]
        self._tracelen = sum(
            hooks.input_size(part.data) or 0 for part in (batch if isinstance(batch, list) else [batch])
        )
        return self._switch(trace.FORWARD)

    def _before_updater(self, args: Any, kwargs: Any) -> Optional[int]:
        """An optimizer that runs on this worker counts as optimizer time. One on a server counts as waiting."""
        return self._switch(trace.OPTIMIZER) if self.recorder.current == trace.GRADIENT_ALLREDUCE else None

    def _after_update(self, module: Any, outer: int) -> None:
        self._switch(outer)
        if self._arsize is None:
            self._arsize = _gradient_values(module)
        self.recorder.end_batch(self._tracelen, self._arsize)

    def _timed_methods(self, module: Any) -> Any:
        self._arsize = None
        return {
            "forward_backward": self.wrap(module.forward_backward, self._before_forward, self._leave),
            "backward": self.timed(module.backward, trace.BACKWARD),
            "update": self.wrap(
                module.update,
                lambda args, kwargs: self._switch(trace.GRADIENT_ALLREDUCE),
                lambda outer, result: self._after_update(module, outer),
            ),
        }

    def install(self) -> None:
        base = self._mxnet.module.BaseModule
        untimed_fit = base.fit

        @functools.wraps(untimed_fit)
        def fit(module: Any, train_data: Any, *args: Any, **kwargs: Any) -> Any:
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

        base.fit = fit
        self.patch(self._mxnet.optimizer.Updater, "__call__", self._before_updater, self._leave)
        self.patch(self._mxnet.gluon.Trainer, "step", _refuse_gluon, self._leave)


def _refuse_gluon(args: Any, kwargs: Any) -> None:
    raise NotImplementedError("only Module.fit is timed, not a Gluon loop")


def _gradient_values(module: Any) -> int:
    module = getattr(module, "_curr_module", module)  # a BucketingModule
    if getattr(module, "_kvstore", None) is None:
        return 0
    return sum(int(copies[0].size) for copies in module._exec_group.grad_arrays if copies[0] is not None)


def install(mxnet: Any) -> None:
    MXNetHooks(mxnet).install()
