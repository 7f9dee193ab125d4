"""The screen for experiments that a command has just started or resumed."""

from rankwatch.api.experiments import AsyncExperiments
from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen


def screen_for(experiments: AsyncExperiments) -> StagesScreen | GroupScreen:
    screen = StagesScreen(experiments.keys[0]) if len(experiments.keys) == 1 else GroupScreen(experiments.group)
    screen.attached = experiments
    return screen
