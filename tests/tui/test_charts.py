import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.plots.data import SMOOTHING, Chart, Line, Marker
from rankwatch.plots.layout import Curves
from rankwatch.tui.charts.braille import rasterise
from rankwatch.tui.charts.lines import Picture
from rankwatch.tui.charts.sparkline import sparkline
from rankwatch.tui.screenshot import screen_text
from rankwatch.tui.theme import Look, series
from rankwatch.tui.widgets.heat_map import HeatMap
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import Group, Stack, StackedColumns, StackedGroups, StackedRows
from tests.tui.snapshots import showing, until

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
values = st.one_of(st.floats(), st.floats(0, 10), st.integers(0, 5))
points = st.lists(st.tuples(values, values), max_size=25)
charts = st.builds(
    Chart,
    st.lists(
        st.builds(lambda p, d: Line("名", [x for x, _ in p], [y for _, y in p], d), points, st.booleans()), max_size=3
    ),
    st.lists(st.builds(Marker, st.sampled_from(["attempt", "best"]), values, st.none() | values), max_size=3),
    st.sampled_from(["step", "time"]),
    log_x=st.booleans(),
    log_y=st.booleans(),
    from_zero=st.booleans(),
    smoothing=st.sampled_from(list(SMOOTHING)),
)


@settings(max_examples=150)
@given(charts, st.integers(16, 120), st.integers(3, 30), st.booleans())
def test_any_numbers_make_a_picture_of_the_size_asked_for(chart, width, height, colour):
    curves = Curves(chart)
    if curves.extent:
        lines = Picture(curves, curves.extent, width, height, Look(colour=colour)).lines(curves.extent[1])
        assert [line.cell_len for line in lines] == [width] * height


@given(
    st.lists(st.lists(values, min_size=2, max_size=2), min_size=1, max_size=40), st.integers(1, 90), st.integers(1, 25)
)
def test_any_numbers_make_bars_and_a_heat_map(rows, width, height):
    stacks, table = [Stack("名", row) for row in rows], np.array(rows, float)
    widgets = by_row, by_column, grouped, heat = StackedRows(), StackedColumns(), StackedGroups(), HeatMap()
    by_row.show("ab", stacks)
    by_column.show("ab", range(len(rows)), table, over=("total", table[:, 0]))
    grouped.show("ab", [Group("g", stacks[:2]), Group("h", stacks[2:3])])
    heat.show(table, range(len(rows)), [0, 1])
    assert all(widget.draw(width, height) for widget in widgets)


@pytest.mark.parametrize("colour", [True, False])
def test_lines_that_coincide_are_all_seen(colour):
    curves = Curves(Chart([Line(name, range(50), range(50)) for name in "abc"]))
    drawn = Picture(curves, curves.extent, 60, 12, Look(colour=colour)).lines(None)
    assert {series(index) for index in range(3)} <= {span.style for line in drawn for span in line.spans}
    assert colour or {"+", "x"} <= set("".join(line.plain for line in drawn))


def test_the_adapter_survives_what_aborts_plotext_and_leaves_gaps():
    assert len(rasterise([(np.array([0, math.nan, 1e300]), np.array([-1e300, 0.5, 0.5]))], 10, 3)) == 3
    level = np.zeros(2)
    assert rasterise([(np.array([0, 0.2]), level), (np.array([0.8, 1]), level)], 10, 1) == ["⠤⠤⠄    ⠠⠤⠤"]


def test_a_sparkline_leaves_unknown_blank():
    assert sparkline([9, 0, 3, None, math.nan, 6], 5) == "▁▄  ▇"
    assert sparkline([], 3) == "   "


@pytest.mark.parametrize("count", [4, 64, 1024, 4095])
def test_a_heat_map_names_the_one_slow_rank(count):
    work, heat = np.ones((count, 300)), HeatMap()
    work[count - 2] = 1.9
    heat.show(work, range(count), range(300))
    lines = heat.draw(78, 14)
    assert len(lines) <= 14
    assert [line.plain.partition("‹")[2].strip() for line in lines if "‹" in line.plain] == [f"rank {count - 2}"]


async def test_a_plot_has_a_cursor_zoom_scales_and_the_mouse():
    plot = Plot(title="loss")
    async with showing(plot) as pilot:
        await until(pilot, "No points yet.")
        await pilot.press("left", "plus", "less_than_sign", "0")
        chart = Chart([Line("loss", range(0, 101, 10), [8, 7, 6, 5, 4, 3, 2, 1.25, 2, 3, 0])])
        plot.show(chart)
        await pilot.press("left", "left", "left", "left")
        assert plot.cursor == 70 and "loss 1.25" in screen_text(pilot.app)
        await pilot.press("plus")
        assert plot.window == pytest.approx((35, 85))
        await pilot.press(*["greater_than_sign"] * 3, "l", "s")
        plot.show(Chart(chart.lines, unit="nats"))
        assert plot.window == pytest.approx((50, 100))
        await until(pilot, "log · smoothed: light · zoomed")
        await pilot.press("0", "plus")
        plot.show(Chart([Line("loss", range(121), [1] * 121)]))
        assert plot.window == pytest.approx((70, 120))
        plot.show(chart)
        await pilot.press("0")
        await pilot.click(plot, offset=(42, 5))
        assert (plot.window, plot.cursor) == (None, 50)
        plot.show(Chart([Line("loss", [1], [-1])]))
        await until(pilot, "Press l for a linear scale")


def test_a_long_total_leaves_room_for_its_unit():
    rows = StackedRows()
    rows.show(["wire"], [Stack("n1", [0.09245])], "GB/s")
    assert "0.09245 GB/s" in rows.draw(30, 4)[-1].plain
