"""The scalars given to a SummaryWriter, PyTorch's or tensorboardX's, once the writer has read them from tensors."""

import os
from types import ModuleType
from typing import TYPE_CHECKING, Any, Dict, Optional

import rankwatch_patching as patching
import rankwatch_records as records
import rankwatch_steps as steps
import rankwatch_values as values

if TYPE_CHECKING:
    from torch.utils.tensorboard import FileWriter

_PHASE_FOLDERS = ("train", "training", "val", "valid", "validation", "eval")
_NOT_RESULTS = ("hp_metric",)  # Lightning's placeholder
_MOST_TAGS = 1000
_first_folders: Dict[str, str] = {}


def _name(tag: str, folder: str) -> str:
    """Jobs tell training from validation by writing one tag to two folders, which must not become one series."""
    last, group = os.path.basename(folder.rstrip("/")), tag.replace("/", "_") + "_"
    if last.startswith(group):  # add_scalars makes a folder for each of its values.
        return f"{tag}/{last[len(group) :]}"
    if len(_first_folders) < _MOST_TAGS:
        _first_folders.setdefault(tag, folder)
    is_apart = last.lower() in _PHASE_FOLDERS or _first_folders.get(tag, folder) != folder
    return f"{last}/{tag}" if is_apart else tag


def _scalar(value: Any) -> Optional[float]:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if value.metadata.plugin_data.plugin_name == "scalars":
        return next(map(float, [*value.tensor.float_val, *value.tensor.double_val]), None)
    return None


@records.hook
def _after_summary(writer: "FileWriter", summary: object, global_step: object = None, walltime: object = None) -> None:
    for value in getattr(summary, "value", ()):
        number = _scalar(value)
        if number is not None and value.tag not in _NOT_RESULTS and not values.is_from_trainer(value.tag):
            step = steps.current() if global_step is None else global_step
            values.note("tensorboard", {_name(value.tag, str(writer.get_logdir())): number}, step)


def install(writer: ModuleType) -> None:
    patching.call_after(writer.FileWriter, "add_summary", _after_summary)
