"""Experiments: all groups, one group ranked with its curves, one experiment's stages, and picking its snapshot."""

from collections.abc import Sequence

from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.workflows.experiments.view import ExperimentView


def screen_for(views: Sequence[ExperimentView]) -> StagesScreen | GroupScreen:
    """For experiments that were started together."""
    return StagesScreen(views[0].key) if len(views) == 1 else GroupScreen(views[0].group)
