"""What the user asked for, from flags and from a job file."""

import itertools
import math
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.job import values as job_values
from rankwatch.job.options import read_job_file, read_options
from rankwatch.typed_json import Document
from rankwatch.workflows.experiments import names

T = TypeVar("T")
_MOST_COMBINATIONS = 1000
_SETTINGS = {"group": "group", names.GROUP: "group", "model_dir": "model_dir", "directory_format": "directory_format"}


class StageRequest(Struct, frozen=True):
    name: str
    options: Document = {}
    """Its own options of a job, checked. With no `command`, the recipe gives one."""
    trains: bool = False
    uses_best: bool = False


class ExperimentRequest(Struct, frozen=True):
    stages: list[StageRequest] = []
    recipe: str | None = None
    group: str | None = None
    model_dir: str | None = None
    directory_format: str | None = None
    file_options: Document = {}
    defaults: dict[str, str] = {}
    """The job file's parameters. Stored ones win over these."""

    # From flags.
    options: Document = {}
    given: dict[str, str] = {}
    grid: dict[str, list[str]] = {}
    hosts_each: int | None = None
    resume_id: str | None = None
    chosen: str | None = None
    pick: bool = False
    piped: dict[str, bytes] = {}
    """The inputs that only the client can open, such as /dev/stdin, by path."""

    def combinations(self) -> list[dict[str, str]]:
        if (count := math.prod(map(len, self.grid.values()))) > _MOST_COMBINATIONS:
            raise InputError(f"The grid has {count:,} combinations, and can have {_MOST_COMBINATIONS:,}. Use fewer.")
        return [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]


def read_assignments(entries: Iterable[str], flag: str) -> dict[str, str]:
    pairs = {}
    for entry in entries:
        key, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"{flag} {entry[:80]}: give KEY=VALUE.")
        pairs[names.parameter_name(key)] = value
    return pairs


def read_grid(entries: Iterable[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for entry in entries:
        ((key, text),) = read_assignments([entry], "--grid").items()
        values = [value.strip() for value in text.split(",")]
        if not all(values):
            raise InputError(f"--grid {entry[:80]} has an empty value. Give KEY=V1,V2.")
        grid[key] = list(dict.fromkeys([*grid.get(key, []), *values]))
    return grid


def read_file(path: Path, is_parameter: Callable[[str], bool] = lambda _: False) -> ExperimentRequest:
    """A job file. `is_parameter` says which keys at its top are a recipe's parameters."""
    stages: list[StageRequest] = []
    settings: dict[str, Any] = {}
    parameters: Document = {}
    options = {}
    for spelled, value in read_job_file(path).items():
        key = _key(spelled)
        if key in ("stage", "stages"):
            stages += _read_stages(value, path)
        elif key == "parameters":
            if not isinstance(value, dict):
                raise InputError(f"{path}: write parameters as a table: [parameters], and then KEY = VALUE lines.")
            parameters |= value
        elif key in _SETTINGS:
            settings[_SETTINGS[key]] = _checked(job_values.text, value, f"{path}: {spelled}")
        elif is_parameter(key):
            parameters[key] = value
        else:
            options[spelled] = value
    defaults = {names.parameter_name(key): _as_text(value, f"{path}: {key}") for key, value in parameters.items()}
    checked = read_options(options, path)
    if "command" in checked:
        raise InputError(f"{path}: a command belongs in a [[stage]]. A file with no stages is for `rankwatch run`.")
    return ExperimentRequest(stages, file_options=checked, defaults=defaults, **settings)


def _read_stages(tables: object, path: Path) -> list[StageRequest]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: start each stage with [[stage]], and give it a name and a command.")
    tables = [{_key(key): value for key, value in table.items()} for table in tables]
    is_marked = any("trains" in table for table in tables)
    stages = [_read_stage(table, number, path, is_marked) for number, table in enumerate(tables, 1)]
    for at, stage in enumerate(stages):
        if stage.name in (earlier.name for earlier in stages[:at]):
            raise InputError(f"{path}: two stages are named {stage.name}. Rename one.")
        has_trained = any(earlier.trains for earlier in stages[:at])
        if stage.uses_best and not has_trained:
            raise InputError(
                f"{path}: the stage {stage.name} uses the best snapshot, but no stage before it trains. "
                "Name that stage train, or give it `trains = true`."
            )
    return stages


def _read_stage(table: Document, number: int, path: Path, is_marked: bool) -> StageRequest:
    name = table.pop("name", None)
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,39}", name):
        has = "has no name" if name is None else f"cannot be named {str(name)[:80]!r}"
        raise InputError(f'{path}: stage {number} {has}. Give one word, such as name = "train".')
    trains = _checked(job_values.switch, table.pop("trains", name == "train" and not is_marked), f"{path}: trains")
    options = read_options(table, path)
    if not options.get("command"):
        raise InputError(f'{path}: the stage {name} has no command. Add one, such as command = "python {name}.py".')
    if "transport" in options:
        raise InputError(f"{path}: all stages share one transport. Move it to the top of the file.")
    used = {used for text in [*options["command"], *options.get("env", [])] for used in names.used_in(text)}
    return StageRequest(name, options, trains, not used.isdisjoint(names.BEST))


def _key(spelled: str) -> str:
    return spelled.lower().replace("-", "_")


def _checked(read: Callable[[object], T], value: object, place: str) -> T:
    try:
        return read(value)
    except ValueError as error:
        raise InputError(f"{place} cannot be {str(value)[:80]!r}: {error}.") from None


def _as_text(value: object, place: str) -> str:
    if isinstance(value, list):
        return shlex.join(_checked(job_values.words, value, place))
    if isinstance(value, Mapping) or "\0" in str(value):
        raise InputError(f"{place} cannot be a parameter's value. Give text, a number, true or false.")
    return str(value).lower() if isinstance(value, bool) else str(value)
