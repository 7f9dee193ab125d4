"""A recipe is a ready list of stages, with the files that they need. The stage runner knows only this class."""

import importlib
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

Values = Mapping[str, str]
"""The parameters, and experiment_dir, snapshots_dir, experiment_id and, where a stage uses it, best_snapshot."""


class InputFile(NamedTuple):
    """One of the user's files."""

    data: bytes
    origin: str  # what errors call it


class Prepared(Struct, frozen=True):
    files: dict[str, bytes] = {}  # by their names in the experiment's folder
    folders: list[str] = []
    log: list[str] = []
    warnings: list[str] = []


class Recipe:
    """This base class adds nothing, and serves a job file that lists its own stages."""

    inputs: Mapping[str, str] = {}
    """The parameters that name a file to copy in, and the name of each copy."""
    paths: Sequence[str] = ()
    """The parameters that are paths on the hosts. They are made absolute."""

    def is_parameter(self, name: str) -> bool:
        return True

    def check(self, given: Values) -> dict[str, str]:
        """The parameters as they are stored. Raises InputError."""
        return dict(given)

    def set_up(
        self, values: Values, copies: Mapping[str, InputFile], chosen: Sequence[str], ran: Collection[str]
    ) -> Prepared:
        """`copies` are by parameter; `ran` are the stages that ran before. Raises InputError."""
        return Prepared()

    def command(self, stage: str, values: Values, has_gpu: bool) -> list[str]:
        """The command of a stage that has none of its own; empty for one that `prepare` does all of."""
        return []

    async def prepare(self, stage: str, values: Values, read: Callable[[str], Awaitable[bytes]]) -> Prepared:
        """Called just before the stage. `read` gives a file of the host by its path."""
        return Prepared()


def load_recipe(name: str | None) -> Recipe:
    recipe: Recipe = importlib.import_module(f"rankwatch.profiles.{name}_recipe.recipe").RECIPE if name else Recipe()
    return recipe
