"""Sweeps and experiments whose supervisor has died. A list of runs would not show that they wait."""

from typing import NamedTuple

from rankwatch import settings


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
        from rankwatch.workflows.sweeps.store import unsupervised_sweeps
        from rankwatch.workflows.sweeps.wording import how_to_go_on

        found += [Unsupervised("sweep", s.id, how_to_go_on(s.plan.kind, s.id)) for s in unsupervised_sweeps()]
    if (settings.home() / "experiments").is_dir():
        from rankwatch.workflows.experiments.status import unsupervised_labels
        from rankwatch.workflows.experiments.wording import how_to_resume

        found += [Unsupervised("experiment", label, how_to_resume(label)) for label in unsupervised_labels()]
    return found
