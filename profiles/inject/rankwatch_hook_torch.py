"""Times an ordinary PyTorch loop by the calls that every loop makes, with no hook on any layer.

    DataLoader delivers -> forward -> backward() -> optimizer -> step() returns: one row

Time in collectives, in DDP's buffer broadcast and in its wait at the end of backward() counts as synchronization.
"""

import os
from time import perf_counter
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Dict, List, Optional, Sequence, Tuple

import rankwatch_hooks as hooks
import rankwatch_patching as patching
import rankwatch_trace as trace

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer
    from torch.utils.hooks import RemovableHandle

_COLLECTIVES = (
    "all_gather all_gather_into_tensor all_gather_object all_reduce all_to_all all_to_all_single barrier broadcast "
    "broadcast_object_list gather gather_object monitored_barrier recv reduce reduce_scatter reduce_scatter_tensor "
    "scatter scatter_object_list send"
)
# Two reads this close together fill one batch (zipped loaders, read-ahead). Further apart, with no backward()
# between them, the first was evaluation.
_SAME_BATCH_SECONDS = 0.0005
_Backward = Tuple["RemovableHandle", List[float]]  # our hook on the loss, and when the gradients were computed


class TorchHooks(hooks.Hooks):
    def __init__(self, torch: ModuleType, folder: str, numbering: Optional[Callable[[], int]] = None) -> None:
        super().__init__("torch", folder, numbering)
        self._torch = torch
        self._is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        self._tracelen = 0
        self._has_begun = False
        self._has_read = False
        self._has_gradients = False
        self._arsizes: Dict[int, int] = {}

    def is_on(self) -> bool:
        return not self._is_compiling() and super().is_on()

    def _wait_for_gpu(self) -> None:
        # Only this stream: NCCL's own stream may be waiting for other ranks.
        cuda = self._torch.cuda
        if cuda.is_initialized() and not cuda.is_current_stream_capturing():
            cuda.current_stream().synchronize()

    def switch(self, phase: int) -> int:
        self._wait_for_gpu()
        return self.recorder.switch(phase)

    def _before_read(self, args: object, kwargs: object) -> Optional[bool]:
        recorder = self.recorder
        if recorder.current == trace.BATCH_READ:
            return None
        training = self._torch.is_grad_enabled()
        evaluated = recorder.current == trace.FORWARD and perf_counter() - recorder.since > _SAME_BATCH_SECONDS
        self.switch(trace.BATCH_READ)
        if not self._has_gradients and (evaluated or not training or not self._has_begun):
            recorder.restart_batch()
            self._tracelen = 0
        self._has_read = self._has_begun = True
        return bool(training)

    def _after_iter(self, training: bool, iterator: object) -> None:
        self.switch(trace.UNTIMED)

    def _after_next(self, training: bool, batch: object) -> None:
        if batch is None:
            self.switch(trace.UNTIMED)
            return
        self.switch(trace.FORWARD)
        self._tracelen += patching.input_size(batch) or 0

    def _before_ddp_forward(self, args: Sequence[object], kwargs: object) -> Optional[int]:
        if self.recorder.current in (trace.UNTIMED, trace.OPTIMIZER) and self._torch.is_grad_enabled():
            if not self._has_begun:  # Set-up time does not count toward the first batch.
                self._has_begun = True
                self.recorder.restart_batch()
            if not self._has_read:  # Without a DataLoader, the time between steps counts as reading.
                self.count_untimed_as(trace.BATCH_READ)
                self._tracelen += patching.input_size(args[1:]) or 0
            self.switch(trace.FORWARD)
        return self._before_wait(args, kwargs)

    def _before_wait(self, args: object, kwargs: object) -> int:
        for_gradients = self.recorder.current in (trace.BACKWARD, trace.OPTIMIZER, trace.GRADIENT_ALLREDUCE)
        return self.switch(trace.GRADIENT_ALLREDUCE if for_gradients else trace.LOSS_ALLREDUCE)

    def _before_backward(self, args: Sequence["Tensor"], kwargs: Dict[str, "Tensor"]) -> Optional[_Backward]:
        if self.recorder.current == trace.BACKWARD:
            return None  # checkpointing calls backward() again from within
        roots = args[0] if args else kwargs["tensors"]
        roots = roots if isinstance(roots, (list, tuple)) else [roots]
        root = next((root for root in roots if getattr(root, "requires_grad", False)), None)
        if root is None:
            return None
        computed_at: List[float] = []

        def note_computed() -> None:
            self._wait_for_gpu()
            computed_at.append(perf_counter())

        # The engine runs its callbacks in order once the gradients are computed. DDP waits in one of them,
        # and ours, queued at the very first gradient, comes before it.
        queue_callback = self._torch.autograd.Variable._execution_engine.queue_callback
        handle = root.register_hook(lambda gradient: queue_callback(note_computed))
        if self.recorder.current == trace.UNTIMED:
            self.count_untimed_as(trace.FORWARD)
        self.switch(trace.BACKWARD)
        return handle, computed_at

    def _after_backward(self, token: _Backward, result: object) -> None:
        handle, computed_at = token
        handle.remove()
        if computed_at:
            self.recorder.switch(trace.GRADIENT_ALLREDUCE, max(computed_at[0], self.recorder.since))
        self.switch(trace.OPTIMIZER)
        self._has_gradients = self._has_begun = True

    def _after_step(self, optimizer: "Optimizer") -> None:
        if not self._has_gradients:
            return
        self.switch(trace.UNTIMED)
        self.recorder.end_batch(self._tracelen, self._arsize(optimizer))
        self._tracelen = 0
        self._has_read = self._has_gradients = False

    def _arsize(self, optimizer: "Optimizer") -> int:
        distributed = self._torch.distributed
        if not (distributed.is_available() and distributed.is_initialized()):
            return 0
        if id(optimizer) not in self._arsizes:
            _check_ranks(distributed)
            weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]
            self._arsizes[id(optimizer)] = sum(weight.numel() * weight.element_size() for weight in weights) // 4
        return self._arsizes[id(optimizer)]

    def after_update(self, updater: object) -> None:
        self.guarded(self._after_step, updater)

    def install_between_steps(self) -> None:
        self._has_begun = True
        self.install()

    def install(self) -> None:
        torch = self._torch
        loading = torch.utils.data.dataloader
        self.patch(loading.DataLoader, "__iter__", self._before_read, self._after_iter)
        self.patch(loading._BaseDataLoaderIter, "__next__", self._before_read, self._after_next)
        self.patch(torch.autograd, "backward", self._before_backward, self._after_backward)
        if not torch.distributed.is_available():
            return
        ddp = torch.nn.parallel.DistributedDataParallel
        self.patch(ddp, "_pre_forward", self._before_ddp_forward, self.leave)
        self.patch(ddp, "_sync_buffers", self._before_wait, self.leave)
        # torch.compile would drop our timing, and count this wait as forward. It cannot compile the broadcast anyway.
        if hasattr(torch, "_disable_dynamo"):
            self.patches.set(ddp, "_sync_buffers", torch._disable_dynamo(ddp._sync_buffers))
        self.patch(torch.distributed.Work, "wait", self._before_wait, self.leave)
        for name in _COLLECTIVES.split():
            if hasattr(torch.distributed, name):
                self.patch(torch.distributed, name, self._before_wait, self.leave)


def _check_ranks(distributed: ModuleType) -> None:
    """Ranks that were not found would share their worker's file, or write files that nobody follows."""
    if "RANKWATCH_RANK" in os.environ or "RANKWATCH_RANK_FROM" in os.environ:  # found, or started through our stubs
        return
    ours = os.environ.get("RANKWATCH_RUN")
    nested = ours and os.environ.get("TORCHELASTIC_RUN_ID", ours) != ours  # We set that to the run's id.
    if nested or distributed.get_world_size() > int(os.environ.get("WORLD_SIZE", "1")):
        raise NotImplementedError("the job starts its own ranks; let --profile torch --per-host N start them")


HOOKS = TorchHooks


def install(torch: ModuleType) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    from_launch = TorchHooks(torch, os.environ["RANKWATCH_TRACE_DIR"])
    from_launch.install()
    register_optimizer_step_post_hook(lambda optimizer, args, kwargs: from_launch.after_update(optimizer))
