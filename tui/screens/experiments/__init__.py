"""Experiments: all groups, one group ranked with its curves, one experiment's stages, and picking its snapshot."""

from collections.abc import Sequence

from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.workflows.experiments.status import ExperimentStatus


def screen_for(statuses: Sequence[ExperimentStatus]) -> StagesScreen | GroupScreen:
    """For experiments that were started together."""
    return StagesScreen(statuses[0].key) if len(statuses) == 1 else GroupScreen(statuses[0].group)
