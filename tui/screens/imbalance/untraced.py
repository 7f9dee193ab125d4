"""What can be said of balance without a trace."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Vertical

from rankwatch.api.results import ProcessStatus
from rankwatch.text import number, percent
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_SAME_SPEED = 1.1


_COLUMNS: list[Column[ProcessStatus]] = [
    Column("rank", lambda one: str(one.rank), 5, right=True, sort=lambda one: one.rank),
    Column("host", lambda one: one.host, 20, sort=lambda one: one.host),
    Column("state", lambda one: state_mark(one.state), 13),
    Column("cpu", lambda one: percent(one.cpu_pct), 6, right=True, sort=lambda one: one.cpu_pct),
    Column("gpu", lambda one: percent(one.gpu_pct), 6, right=True, sort=lambda one: one.gpu_pct),
]
_SPEED: Column[ProcessStatus] = Column(
    "speed", lambda one: number(one.speed), 9, right=True, sort=lambda one: one.speed
)


def _go_at_their_own_pace(workers: Sequence[ProcessStatus]) -> bool:
    """Ranks that wait for each other are at one step and log one speed, whoever is slow."""
    speeds = [one.speed for one in workers if one.speed]
    steps = [one.step for one in workers if one.step is not None]
    in_step = len(steps) > 1 and len(set(steps)) == 1
    return len(speeds) > 1 and max(speeds) > _SAME_SPEED * min(speeds) and not in_step


class Untraced(Vertical):
    DEFAULT_CSS = "Untraced TextPane { height: auto; max-height: 60%; margin-bottom: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._words = TextPane()
        self._words.can_focus = False
        self.table = Table(_COLUMNS, key=lambda one: one.rank, empty="No rank has started yet.", title="use per rank")

    def compose(self) -> ComposeResult:
        yield from (self._words, self.table)

    def show(self, why: str, workers: Sequence[ProcessStatus]) -> None:
        """`why` says why there is no trace, and how to get one."""
        if _go_at_their_own_pace(workers):
            known, columns = "each rank's CPU and GPU use, and its speed: these ranks are not in lockstep.", [_SPEED]
        else:
            known, columns = "each rank's CPU and GPU use. Ranks in lockstep all log one speed, whoever is slow.", []
        self._words.show(f"{why}\nAll that is known without a trace is {known}")
        self.table.show(workers, _COLUMNS + columns)
