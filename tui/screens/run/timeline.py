"""Where a run's time went: a band from its launch until now, and each incident's cause and cost."""

import time

from rich.text import Text

from rankwatch.api.run import Activity, Incident, Timeline
from rankwatch.text import duration
from rankwatch.tui.safe_text import fit, safe
from rankwatch.tui.widgets.drawn import Drawn

# The band dips where time was lost, so it reads without its colours too.
_LOOKS = {
    Activity.TRAINING: ("▇", "good", "training"),
    Activity.REDONE: ("▅", "warn", "done twice"),
    Activity.STALLED: ("▄", "bad", "stalled"),
    Activity.RESTARTING: ("▂", "accent", "restarting"),
    Activity.STARTING: ("▂", "muted", "starting"),
    Activity.QUEUED: ("▁", "muted", "queued"),
}
_FIXED_ROWS = 5  # two borders, the band, its axis and its legend
_SCREEN_ROWS_FOR_AN_INCIDENT = 10
_DAY_S = 86400


class TimelinePanel(Drawn):
    DEFAULT_CSS = "TimelinePanel { display: none; }"
    _timeline: Timeline | None = None
    _costliest: tuple[tuple[int, Incident], ...] = ()  # each with its number, in the order of time

    def show(self, timeline: Timeline) -> None:
        """It is hidden for a job that has shown no steps."""
        self._timeline, spent = timeline, timeline.time
        self.display = bool(timeline.spans)
        by_cost = sorted(enumerate(timeline.incidents, 1), key=lambda numbered: -numbered[1].cost_s)
        self._costliest = tuple(sorted(by_cost[: self.app.size.height // _SCREEN_ROWS_FOR_AN_INCIDENT]))
        self.styles.height = _FIXED_ROWS + len(self._costliest) + bool(timeline.advice)
        title = f"time: {duration(spent.wall_s)}, {(spent.training_s or 0) / (spent.wall_s or 1):.0%} of it training"
        if len(self._costliest) < len(by_cost):
            title += f" · the costliest {len(self._costliest)} of {len(by_cost)} incidents"
        self.set_title(title)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not (timeline := self._timeline) or not timeline.spans or width < 3:
            return []
        lines = [_band(timeline, width - 2), _axis(timeline, self._costliest, width - 2), _legend(timeline, width - 2)]
        digits = len(str(len(timeline.incidents)))
        for number, incident in self._costliest:
            mark, cost = (f"▲{number:<{digits}}", "bad"), (f"{duration(incident.cost_s):>8} lost  ", "warn")
            lines.append(
                Text.assemble(mark, (f"  {_clock(incident.at, timeline)}", "muted"), cost, safe(incident.cause))
            )
        return [fit(Text.assemble(" ", line), width) for line in (*lines, Text(timeline.advice, "accent"))]


def _clock(at: float, timeline: Timeline) -> str:
    return time.strftime("%b %d %H:%M" if timeline.time.wall_s > _DAY_S / 2 else "%H:%M", time.localtime(at))


def _cell(at: float, timeline: Timeline, width: int) -> int:
    return round((at - timeline.spans[0].start) / timeline.time.wall_s * width)


def _band(timeline: Timeline, width: int) -> Text:
    """However short a loss of time was, it gets a cell."""
    cells = [Activity.TRAINING] * width
    lost = (span for span in timeline.spans if span.activity != Activity.TRAINING)
    for span in sorted(lost, key=lambda span: span.start - span.end):
        first = min(width - 1, _cell(span.start, timeline, width))
        last = min(width, max(first + 1, _cell(span.end, timeline, width)))
        cells[first:last] = [span.activity] * (last - first)
    return Text.assemble(*(_LOOKS[activity][:2] for activity in cells))


def _axis(timeline: Timeline, listed: tuple[tuple[int, Incident], ...], width: int) -> Text:
    """The listed incidents by their numbers, then the times at both ends, and other incidents where there is room."""
    cells = [(" ", "")] * width

    def put(label: str, style: str, at: int) -> None:
        at = max(0, min(width - len(label), at))
        if len(label) <= width and all(mark == " " for mark, _ in cells[max(0, at - 1) : at + len(label) + 1]):
            cells[at : at + len(label)] = [(mark, style) for mark in label]

    for number, incident in listed:
        put(f"▲{number}", "bad", _cell(incident.at, timeline, width))
    put(_clock(timeline.spans[0].start, timeline), "muted", 0)
    put(_clock(timeline.spans[-1].end, timeline), "muted", width)
    for incident in timeline.incidents:
        put("▲", "muted", _cell(incident.at, timeline, width))
    return Text.assemble(*cells)


def _legend(timeline: Timeline, width: int) -> Text:
    """Where the times do not fit, the names do."""
    names, times = [], []
    for activity, (mark, style, name) in _LOOKS.items():
        if seconds := sum(span.end - span.start for span in timeline.spans if span.activity == activity):
            names.append(Text.assemble((mark, style), (f" {name}", "muted")))
            times.append(Text.assemble(names[-1], f" {duration(seconds)}"))
    return next(
        (legend for gap in ("   ", " ") if len(legend := Text(gap).join(times)) <= width), Text("  ").join(names)
    )
