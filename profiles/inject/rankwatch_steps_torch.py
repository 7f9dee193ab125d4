"""Counts the steps of any PyTorch loop by its optimizers, and takes each batch that is read as a sign of life."""

import sys
import weakref
from types import ModuleType
from typing import Dict, List

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_tracing as tracing
import rankwatch_values as values

_entered: Dict[int, int] = {}  # the optimizers that are inside step(), by id, with the updates that they made before
# A step that is captured in a CUDA graph is made at each replay, with no call of step().
_in_graph: "weakref.WeakKeyDictionary[object, List[object]]" = weakref.WeakKeyDictionary()  # each one's optimizers
_capturing: List[object] = []  # the graph whose capture has begun; one that fails never ends


def _earlier_updates(optimizer: object) -> int:
    """Adam and its like keep a count in their state, which a checkpoint brings back."""
    state = next(iter(getattr(optimizer, "state", {}).values()), None)
    return int(values.as_number(state.get("step")) or 0) if isinstance(state, dict) else 0


@records.hook
def _before_step(optimizer: object, args: object, kwargs: object) -> None:
    _entered[id(optimizer)] = _earlier_updates(optimizer) if steps.current() is None else 0


@records.hook
def _after_step(optimizer: object, args: object, kwargs: object) -> None:
    # A step() that calls its base class's runs the hooks twice.
    if id(optimizer) not in _entered:
        return
    earlier_updates = _entered.pop(id(optimizer))
    if _capturing and sys.modules["torch.cuda"].is_current_stream_capturing():
        _in_graph[_capturing[0]].append(optimizer)
    else:
        steps.note_update(optimizer, earlier_updates)
        tracing.after_update("torch", optimizer)


@records.hook
def _after_capture_begin(graph: object, *args: object, **kwargs: object) -> None:
    _in_graph[graph] = []
    _capturing[:] = [graph]


@records.hook
def _after_capture_end(graph: object) -> None:
    _capturing.clear()


@records.hook
def _after_replay(graph: object) -> None:
    for optimizer in _in_graph.get(graph, ()):
        steps.note_update(optimizer)


@records.hook
def _after_batch(iterator: object) -> None:
    steps.note_batch()


def follow_graphs(graph_class: type) -> None:
    patching.call_after(graph_class, "capture_begin", _after_capture_begin)
    patching.call_after(graph_class, "capture_end", _after_capture_end)
    patching.call_after(graph_class, "replay", _after_replay)


def install(torch: ModuleType) -> None:
    # torch.compile must run our hooks as they are, and not trace them into a graph.
    uncompiled = getattr(torch, "_disable_dynamo", lambda hook: hook)
    optimizers = sys.modules["torch.optim.optimizer"]
    if not hasattr(optimizers, "register_optimizer_step_post_hook"):
        return  # PyTorch 1
    optimizers.register_optimizer_step_pre_hook(uncompiled(_before_step))
    optimizers.register_optimizer_step_post_hook(uncompiled(_after_step))
    # Not __next__: a rank that waits for data should have no frame of ours in its stack.
    patching.call_after(torch.utils.data.dataloader._BaseDataLoaderIter, "_next_index", _after_batch)
    follow_graphs(torch.cuda.CUDAGraph)
