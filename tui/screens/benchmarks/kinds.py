"""The screen for each kind of sweep."""

from rankwatch.api.sweeps import AsyncSweep, SweepKind
from rankwatch.tui.screens.benchmarks.bandwidth import BandwidthScreen
from rankwatch.tui.screens.benchmarks.base import SweepScreen
from rankwatch.tui.screens.benchmarks.scale import ScaleScreen
from rankwatch.tui.screens.benchmarks.sparse import SparseScreen

_SCREENS: dict[SweepKind, type[SweepScreen]] = {
    SweepKind.SCALE: ScaleScreen,
    SweepKind.BANDWIDTH: BandwidthScreen,
    SweepKind.SPARSE: SparseScreen,
}


def screen_for(sweep: AsyncSweep) -> SweepScreen:
    return _SCREENS[sweep.plan.kind](sweep)
