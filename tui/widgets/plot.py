"""A line plot to explore with keys and the mouse."""

import math
from dataclasses import dataclass
from typing import ClassVar, Unpack

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from rankwatch.plots.axis import Axis
from rankwatch.plots.data import SMOOTHING, Chart, drawable, floats
from rankwatch.plots.layout import Curves, Window
from rankwatch.structs import replace
from rankwatch.tui.charts import lines
from rankwatch.tui.safe_text import centred
from rankwatch.tui.widgets.drawn import Drawn, Options

_NARROWEST = 1e-7  # of the whole range


class Plot(Drawn, can_focus=True):
    """`Plot(title="loss")`, then `show(Chart([Line("loss", steps, values)]))` as often as you like.

    The user's scale, smoothing, zoom and cursor outlast `show`. Export `to_svg(plot.chart, title, plot.window)`.
    """

    DEFAULT_CSS = "Plot { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", "cursor left", show=False),
        Binding("right", "step(1)", "cursor right", show=False),
        Binding("plus,equals_sign", "zoom(0.5)", "zoom", tooltip="zoom in"),
        Binding("minus", "zoom(2)", "zoom out", show=False),
        Binding("less_than_sign", "pan(-0.25)", "pan left", show=False),
        Binding("greater_than_sign", "pan(0.25)", "pan right", show=False),
        Binding("0", "reset", "show all", tooltip="show all, no cursor"),
        Binding("l", "log", "log", tooltip="log or linear y"),
        Binding("s", "smooth", "smooth", tooltip="smooth more, or not"),
    ]

    @dataclass
    class CursorMoved(Message):
        """By the user; setting `cursor` sends nothing."""

        plot: "Plot"
        x: float

        @property
        def control(self) -> "Plot":
            return self.plot

    def __init__(self, empty: str = "No points yet.", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty = empty
        self.window: Window | None = None  # None shows all
        self._given = Chart()
        self._log_y: bool | None = None  # None until the user chooses
        self._smoothing: str | None = None
        self._cursor: float | None = None
        self._prepared: Curves | None = None
        self._picture: lines.Picture | None = None
        self._picture_for: object = None

    def show(self, chart: Chart) -> None:
        chart = replace(chart, lines=tuple(chart.lines), markers=tuple(chart.markers))
        if chart != self._given:
            if (chart.x_label, chart.log_x) != (self._given.x_label, self._given.log_x):
                self.window = self._cursor = None
            was = self._curves.extent if self.window else None
            self._given, self._prepared = chart, None
            if self.window and was:
                self._keep_in_view(self.window, was)
            self._changed()

    def _keep_in_view(self, window: Window, was: Window) -> None:
        """A zoom on the newest points follows them, unless a cursor holds it. One that has lost its data ends."""
        now = self._curves.extent
        if now is None or window[0] >= now[1] or window[1] <= now[0]:
            self.window = None
        elif self._cursor is None and math.isclose(window[1], was[1]):
            self._show_range(shift := self._view().share(now[1]) - 1, shift + 1)

    @property
    def chart(self) -> Chart:
        """What was given, with the user's scale and smoothing."""
        log_y = self._given.log_y if self._log_y is None else self._log_y
        return replace(self._given, log_y=log_y, smoothing=self._smoothing or self._given.smoothing)

    @property
    def cursor(self) -> float | None:
        """The x whose values the legend shows. Setting it pans there if need be."""
        return self._cursor

    @cursor.setter
    def cursor(self, x: float | None) -> None:
        if x is not None and not drawable(floats([x]), self._given.log_x).all():
            x = None
        if x != self._cursor:
            self._cursor = x
            if x is not None and self.window and not self.window[0] <= x <= self.window[1]:
                self.action_pan(self._view().share(x) - 0.5)
            self.redraw()

    @property
    def _curves(self) -> Curves:
        # Made when first needed, so that a plot on a hidden tab costs next to nothing.
        if self._prepared is None:
            self._prepared = Curves(self.chart)
        return self._prepared

    def _changed(self) -> None:
        chart = self.chart
        modes = {"log": chart.log_y, f"smoothed: {chart.smoothing}": chart.smoothing != "off", "zoomed": self.window}
        if (words := " · ".join(name for name, on in modes.items() if on)) != (self.border_subtitle or ""):
            self.border_subtitle = Content(words)
        self.redraw()

    def _view(self) -> Axis:
        return self._curves.x_axis(self.window or self._curves.extent or (1, 2), 2)

    def _show_range(self, start: float, end: float) -> None:
        """Show the stretch between two shares of the present view, kept within the data."""
        if (extent := self._curves.extent) is None:
            return
        view, whole = self._view(), self._curves.x_axis(extent, 2)
        low, high = whole.share(view.low), whole.share(view.high)
        span = (high - low) * (end - start)
        low = max(0, min(low + (high - low) * start, 1 - span))
        if span >= _NARROWEST:
            self.window = None if span > 0.999 else (whole.value(low), whole.value(low + span))
            self._changed()

    def _zoom(self, factor: float, around: float) -> None:
        self._show_range(around * (1 - factor), around + (1 - around) * factor)

    def action_zoom(self, factor: float) -> None:
        """Around the cursor; without one, towards the newest points."""
        if self._cursor is None:
            self._zoom(factor, 0.5 if self.window and factor > 1 else 1)
        else:
            self._zoom(factor, max(0, min(1, self._view().share(self._cursor))))

    def action_pan(self, by: float) -> None:
        self._show_range(by, 1 + by)

    def action_reset(self) -> None:
        self.window = self._cursor = None
        self._changed()

    def action_log(self) -> None:
        self._log_y, self._prepared = not self.chart.log_y, None
        self._changed()

    def action_smooth(self) -> None:
        names = list(SMOOTHING)
        self._smoothing, self._prepared = names[(names.index(self.chart.smoothing) + 1) % len(names)], None
        self._changed()

    def _put_cursor_near(self, x: float) -> None:
        points = [point for index in range(len(self._given.lines)) if (point := self._curves.nearest(index, x))]
        if points:
            self.cursor = nearest = min((point[0] for point in points), key=lambda measured: abs(measured - x))
            self.post_message(self.CursorMoved(self, nearest))

    def action_step(self, direction: int) -> None:
        """To the next point that is about a column away, or more."""
        view = self._view()
        if self._cursor is None:
            self._put_cursor_near(view.high if direction < 0 else view.low)
        else:
            beyond = view.value(view.share(self._cursor) + direction / max(1, self.size.width))
            found = self._curves.next_x(beyond, direction)
            self._put_cursor_near(beyond if found is None else found)

    def _share_at(self, event: events.MouseEvent) -> float | None:
        if self._picture is None or (at := event.get_content_offset(self)) is None:
            return None
        return max(0, min(1, (at.x - self._picture.margin) / max(1, self._picture.columns - 1)))

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        if (share := self._share_at(event)) is not None:
            self._put_cursor_near(self._view().value(share))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.on_mouse_down(event)

    def _wheel(self, event: events.MouseEvent, factor: float) -> None:
        event.stop()
        if (share := self._share_at(event)) is not None:
            self._zoom(factor, share)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, 0.8)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1.25)

    def draw(self, width: int, height: int) -> list[Text]:
        curves = self._curves
        if curves.extent is None:
            self._picture = self._picture_for = None
            return centred(self._why_empty(), width, height)
        # Never fewer rows than without a cursor, so that the picture does not jump as it moves.
        most = max(1, height // 5)
        legend = lines.legend(curves, self._cursor, self.look, width, most)
        if self._cursor is not None:
            legend += [Text()] * (len(lines.legend(curves, None, self.look, width, most)) - len(legend))
        if height - len(legend) < 3 or width < 16:
            return legend
        wanted = (curves, self.window or curves.extent, width, height - len(legend), self.look)
        if self._picture is None or wanted != self._picture_for:
            self._picture, self._picture_for = lines.Picture(*wanted), wanted
        return legend + self._picture.lines(self._cursor)

    def _why_empty(self) -> str:
        if not any(len(line.ys) for line in self._given.lines):
            return self.empty
        return (
            "No value is above 0. Press l for a linear scale." if self.chart.log_y else "No value is a finite number."
        )
