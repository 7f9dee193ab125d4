"""Sweeps and experiments whose supervisor has died. A list of runs would not show that they wait."""

import contextlib
from typing import NamedTuple

from rankwatch import settings
from rankwatch.errors import RankwatchError


class Unsupervised(NamedTuple):
    kind: str  # sweep, experiment or group
    name: str
    advice: str

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} {self.name} is unsupervised. {self.advice}"


def find_unsupervised() -> list[Unsupervised]:
    """It reads only the store. Whoever has no sweep or experiment does not pay for importing them."""
    found = []
    if (settings.home() / "sweeps").is_dir():
        from rankwatch.workflows.sweeps.store import all_sweeps, how_to_go_on

        for sweep in all_sweeps():
            with contextlib.suppress(RankwatchError):
                if sweep.is_unsupervised():
                    found.append(Unsupervised("sweep", sweep.id, how_to_go_on(sweep.plan.kind, sweep.id)))
    if (settings.home() / "experiments").is_dir():
        from rankwatch.workflows.experiments.store import all_experiments, how_to_resume

        for experiment, plan in all_experiments():
            with contextlib.suppress(RankwatchError):
                if experiment.is_unsupervised():
                    found.append(Unsupervised("experiment", plan.label, how_to_resume(plan.label)))
    return found
