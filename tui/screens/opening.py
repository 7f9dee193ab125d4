"""The screen for a sweep, or for experiments that were started together."""

from rankwatch.api.experiments import AsyncExperiments
from rankwatch.api.sweeps import AsyncSweep
from rankwatch.api.workflows import AsyncWorkflow
from rankwatch.tui.screens.benchmarks.listing import SCREENS
from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.tui.screens.workflow import WorkflowScreen


def screen_for(workflow: AsyncWorkflow) -> WorkflowScreen:
    if isinstance(workflow, AsyncSweep):
        return SCREENS[workflow.plan.kind](workflow)
    assert isinstance(workflow, AsyncExperiments)
    screen = StagesScreen(workflow.keys[0]) if len(workflow.keys) == 1 else GroupScreen(workflow.group)
    screen.attached = workflow
    return screen
