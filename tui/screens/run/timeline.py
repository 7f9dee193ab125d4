"""Where a run's time went: a band from its launch until now, and each incident's cause and cost."""

from rich.text import Text

from rankwatch.api.run import Activity, Timeline
from rankwatch.text import duration
from rankwatch.tui.safe_text import fit, safe
from rankwatch.tui.widgets.drawn import Drawn

_LOOKS = {
    Activity.STARTING: ("░", "muted", "starting"),
    Activity.TRAINING: ("█", "good", "training"),
    Activity.REDONE: ("▓", "warn", "done twice"),
    Activity.STALLED: ("▒", "bad", "stalled"),
    Activity.RESTARTING: ("░", "accent", "restarting"),
}
_INCIDENTS_SHOWN = 3


class TimelinePanel(Drawn):
    DEFAULT_CSS = "TimelinePanel { display: none; }"
    _timeline: Timeline | None = None

    def show(self, timeline: Timeline) -> None:
        """It is hidden for a job that has shown no steps."""
        self._timeline, spent = timeline, timeline.time
        self.display = bool(timeline.spans)
        self.styles.height = 4 + min(_INCIDENTS_SHOWN, len(timeline.incidents)) + bool(timeline.advice)
        self.set_title(
            f"time: {duration(spent.wall_s)}, {(spent.training_s or 0) / (spent.wall_s or 1):.0%} of it training"
        )
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not (timeline := self._timeline) or not timeline.spans:
            return []
        lines = [Text.assemble(" ", _band(timeline, width - 2)), fit(_legend(timeline), width)]
        for incident in sorted(timeline.incidents, key=lambda incident: -incident.cost_s)[:_INCIDENTS_SHOWN]:
            cost = Text(f" {duration(incident.cost_s):>6} lost", "warn")
            lines.append(
                fit(Text.assemble(cost, (f"  attempt {incident.attempt}  ", "muted"), safe(incident.cause)), width)
            )
        return [*lines, fit(Text(f" {timeline.advice}", "accent"), width)]


def _band(timeline: Timeline, width: int) -> Text:
    """However short a loss of time was, it gets a cell."""
    start, cell_s = timeline.spans[0].start, timeline.time.wall_s / max(1, width)
    cells = [Activity.TRAINING] * width
    for span in sorted(timeline.spans, key=lambda span: span.start - span.end):
        first = min(width - 1, round((span.start - start) / cell_s))
        last = min(width, max(first + (span.activity != Activity.TRAINING), round((span.end - start) / cell_s)))
        cells[first:last] = [span.activity] * (last - first)
    return Text.assemble(*(_LOOKS[activity][:2] for activity in cells))


def _legend(timeline: Timeline) -> Text:
    legend = Text()
    for activity, (mark, style, name) in _LOOKS.items():
        if seconds := sum(span.end - span.start for span in timeline.spans if span.activity == activity):
            legend.append_text(Text.assemble(" ", (mark, style), (f" {name} ", "muted"), duration(seconds), " "))
    return legend
