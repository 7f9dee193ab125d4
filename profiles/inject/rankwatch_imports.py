"""Installs our hooks for a module just after the job imports it, so that we never import a framework ourselves."""

import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Dict, List, Optional

# The job's module, and a module of ours whose `install` is then called with it.
RANK_HOOKS = [
    ("torch.distributed.distributed_c10d", "rankwatch_find_ranks"),
    ("torch.multiprocessing.spawn", "rankwatch_find_ranks"),
    ("torch.distributed.launcher.api", "rankwatch_rendezvous"),
    ("accelerate.utils.launch", "rankwatch_rendezvous"),
    ("deepspeed.launcher.runner", "rankwatch_rendezvous"),
    ("lightning.fabric.connector", "rankwatch_rendezvous"),
    ("lightning.pytorch.trainer.connectors.accelerator_connector", "rankwatch_rendezvous"),
    ("lightning_fabric.connector", "rankwatch_rendezvous"),
    ("pytorch_lightning.trainer.connectors.accelerator_connector", "rankwatch_rendezvous"),
]
PROBE_HOOKS = [
    ("torch", "rankwatch_steps_torch"),
    ("transformers.trainer_callback", "rankwatch_steps_transformers"),
    ("lightning.pytorch.trainer.connectors.logger_connector.logger_connector", "rankwatch_steps_lightning"),
    ("pytorch_lightning.trainer.connectors.logger_connector.logger_connector", "rankwatch_steps_lightning"),
    ("deepspeed.runtime.engine", "rankwatch_steps_deepspeed"),
    ("mxnet", "rankwatch_steps_mxnet"),
    ("torch", "rankwatch_work"),
    ("mxnet", "rankwatch_work"),
    ("torch.utils.tensorboard.writer", "rankwatch_values_tensorboard"),
    ("tensorboardX.writer", "rankwatch_values_tensorboard"),
    ("wandb.sdk.wandb_run", "rankwatch_values_wandb"),
]
SAVE_HOOKS = [
    ("torch", "rankwatch_saves_torch"),
    ("torch.distributed.checkpoint.state_dict_saver", "rankwatch_saves_dcp"),
    ("torch.distributed.checkpoint.state_dict_loader", "rankwatch_saves_dcp"),
    ("safetensors.torch", "rankwatch_saves_safetensors"),
    ("safetensors.numpy", "rankwatch_saves_safetensors"),
    ("safetensors.flax", "rankwatch_saves_safetensors"),
    ("transformers.trainer", "rankwatch_saves_transformers"),
    ("lightning.pytorch.trainer.trainer", "rankwatch_saves_lightning"),
    ("pytorch_lightning.trainer.trainer", "rankwatch_saves_lightning"),
    ("mxnet", "rankwatch_saves_mxnet"),
]
TRACE_HOOKS = [("mxnet", "rankwatch_hook_mxnet"), ("torch", "rankwatch_hook_torch")]

_callbacks: "Dict[str, List[Callable[[ModuleType], None]]]" = {}


class _Finder:
    """Finds nothing by itself: it lets the other finders work, and adds a step to their loader."""

    def __init__(self) -> None:
        self._asking: List[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Optional[ModuleSpec]":
        if name not in _callbacks or name in self._asking:
            return None
        from importlib.util import find_spec

        self._asking.append(name)
        try:
            spec = find_spec(name)
        finally:
            self._asking.remove(name)
        # Only a loader made for this one module may be changed.
        if spec is not None and getattr(spec.loader, "name", None) == name:
            _call_back_after_loading(spec.loader, name)
        return spec


def _call_back_after_loading(loader: "Any", name: str) -> None:
    def exec_module(module: "ModuleType") -> None:
        del loader.exec_module
        loader.exec_module(module)
        for callback in _callbacks.pop(name, []):
            callback(module)

    loader.exec_module = exec_module


def _install_after_import(name: str, ours: str, on_error: "Callable[[str, str, Exception], None]") -> None:
    def install(module: "ModuleType") -> None:
        try:
            __import__(ours).install(module)
        except Exception as error:
            on_error(name, ours, error)

    _callbacks.setdefault(name, []).append(install)
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def _report_probe_fault(name: str, ours: str, error: Exception) -> None:
    try:
        __import__("rankwatch_records").report_fault(ours + ".install", error)
    except ImportError:
        return  # The job has taken our folder off its path.


def _stop_tracing(name: str, ours: str, error: Exception) -> None:
    __import__("rankwatch_hooks").stop_tracing(name, error)


def install_probe_hooks() -> None:
    for name, ours in PROBE_HOOKS + SAVE_HOOKS:
        _install_after_import(name, ours, _report_probe_fault)


def install_rank_hooks() -> None:
    for name, ours in RANK_HOOKS:
        _install_after_import(name, ours, _report_probe_fault)


def install_trace_hooks() -> None:
    for name, ours in TRACE_HOOKS:
        _install_after_import(name, ours, _stop_tracing)
