"""The screen for each kind of sweep."""

from rankwatch.tui.screens.benchmarks.bandwidth import BandwidthScreen
from rankwatch.tui.screens.benchmarks.base import SweepScreen
from rankwatch.tui.screens.benchmarks.scale import ScaleScreen
from rankwatch.tui.screens.benchmarks.sparse import SparseScreen
from rankwatch.workflows.sweeps.store import Sweep

_SCREENS: dict[str, type[SweepScreen]] = {"scale": ScaleScreen, "bandwidth": BandwidthScreen, "sparse": SparseScreen}


def screen_for(sweep: Sweep) -> SweepScreen:
    return _SCREENS[sweep.plan.kind](sweep)
