"""A row of a table or a JSON object: where it stands, and which of its fields are values."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from rankwatch.metrics.names import phase_of
from rankwatch.metrics.series import whole
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.metrics.source import Mention
from rankwatch.metrics.structured.common_names import words_of
from rankwatch.metrics.structured.scalars import Scalars

Row = Mapping[str, float | str]

# Each is a field's words run together, the surest first.
_STEPS = ["globalstep", "trainerglobalstep", "currentsteps", "globalstepmaxsteps", "numupdates", "step", "trainstep"]
_STEPS += [
    "timetotaltimesteps",
    "totaltimesteps",
    "timesteps",
    "iteration",
    "iter",
    "itr",
    "numiters",
    "steps",
    "batch",
]
_EPOCHS = ("epoch", "trainepoch", "epochs")
_TOTALS = ("totalsteps", "maxsteps")
_PHASES = ("mode", "phase", "split", "stage", "set", "type", "event")
_LABELS = ("tag", "metric", "key", "name")  # of a table with one value in each row
_SNAPSHOTS = ("bestmodelcheckpoint", "lastmodelcheckpoint")
_STEP_OF_TOTAL = re.compile(r"(\d{1,15}) ?/ ?(\d{1,15})")
_MOST_RANKS = 65536


class Fields(NamedTuple):
    """A row's names, by what they hold."""

    step: str
    epoch: str
    total: str
    rank: str
    phase: str
    label: str
    snapshots: list[str]
    values: list[str]


@lru_cache(256)
def fields_of(names: tuple[str, ...]) -> Fields:
    spelled = {"".join(words_of(name)): name for name in reversed(names)}

    def first(choices: Sequence[str]) -> str:
        return next((spelled[choice] for choice in choices if choice in spelled), "")

    label = first(_LABELS) if "value" in spelled else ""
    found = (first(_STEPS), first(_EPOCHS), first(_TOTALS), first(("rank",)), first(_PHASES), label)
    values = [spelled["value"]] if label else [name for name in names if name not in found and not name.startswith("_")]
    return Fields(*found, [spelled[name] for name in _SNAPSHOTS if name in spelled], values)


def add_row(scalars: Scalars, row: Row, at: float, names: tuple[str, ...] | None = None) -> None:
    """`names` are all that the row might have, where a header says so."""
    fields = fields_of(names or tuple(row))
    for name in fields.snapshots:
        if isinstance(path := row.get(name), str) and path:
            mention = Mention(path, numbers_in(path).shown, scalars.rank)
            if mention not in scalars.snapshots:
                scalars.snapshots.append(mention)
    (step, total), (epoch, _) = _count(row.get(fields.step)), _count(row.get(fields.epoch))
    if step is None or epoch is None:
        return  # A row such as "mean" or "total" is no point.
    if isinstance(stated := total or row.get(fields.total), float) and stated > 0:
        scalars.total_steps = whole(stated)
    printed = row.get(fields.rank)
    rank = int(printed) if isinstance(printed, float) and 0 <= printed < _MOST_RANKS and scalars.rank is None else None
    phase = str(row.get(fields.phase, ""))
    prefix = f"{phase.lower()}_" if phase_of(phase) in ("val", "test") else ""
    values = {name: value for name in fields.values if isinstance(value := row.get(name), float)}
    if values and isinstance(label := row.get(fields.label), str):
        values = {label: values[fields.values[0]]}
    for name, value in (values | _ultralytics_totals(values) | _swift_speed(values)).items():
        has_phase = prefix and any(map(phase_of, words_of(name)))
        scalars.add(name if has_phase else prefix + name, value, step, epoch, at, rank)


def _count(field: float | str | None) -> tuple[float | None, float | None]:
    """A step or an epoch, and its total. It is NaN if the row has none, and None if it is no count."""
    if not isinstance(field, str):
        return math.nan if field is None else field, None
    found = _STEP_OF_TOTAL.fullmatch(field)
    return (float(found[1]), float(found[2])) if found else (None, None)


def _ultralytics_totals(values: Mapping[str, float]) -> dict[str, float]:
    """Ultralytics lists the weighted parts of its loss, and trains on their sum."""
    if not values.keys() & {"train/box_loss", "train/giou_loss"}:
        return {}
    parts = {
        phase: [value for name, value in values.items() if name.startswith(phase) and name.endswith("_loss")]
        for phase in ("train/", "val/")
    }
    # In an epoch without validation, it writes zeros.
    return {
        f"{phase}total_loss": math.fsum(own) if math.isfinite(sum(own)) else sum(own)
        for phase, own in parts.items()
        if any(own)
    }


def _swift_speed(values: Mapping[str, float]) -> dict[str, float]:
    """Newer versions of ms-swift give the seconds for a step."""
    seconds = values.get("train_speed(s/it)", 0)
    return {"train_speed(iter/s)": 1 / seconds} if seconds > 0 else {}
