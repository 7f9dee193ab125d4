import csv
import math
from array import array
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import RankwatchError
from rankwatch.plots.axis import round_axis, row_axis
from rankwatch.plots.data import Chart, Line, Marker, pieces, smooth, thin
from rankwatch.plots.export import to_csv, to_svg
from rankwatch.plots.layout import Curves


def test_thinning_keeps_single_extremes_and_both_ends():
    xs, ys = np.arange(1e6), np.ones(1_000_000)
    ys[123_457], ys[123_458] = -5, 7
    kept_xs, kept_ys = thin((xs, ys), np.linspace(0, xs[-1], 101))
    assert len(kept_xs) <= 202
    assert {(0, 1), (123_457, -5), (123_458, 7), (999_999, 1)} <= set(zip(kept_xs, kept_ys, strict=True))


def test_unknown_values_and_restarts_break_a_line():
    line = Line("", [1, 2, 3, 4, 5, 3, 4], [1, None, 1, math.inf, 1, 0, 1])
    assert [xs.tolist() for xs, _ in pieces(line)] == [[1], [3], [5], [3, 4]]
    assert pieces(line, log_y=True)[-1][0].tolist() == [4]


def test_an_array_can_still_grow_after_it_is_plotted():
    values = array("d", [1, 2])
    line = Line("", values, values)
    values.append(3)
    assert line.ys.tolist() == [1, 2]


def test_smoothing_removes_noise_and_keeps_a_trend():
    xs = np.arange(1000.0)
    assert smooth((xs, xs), "heavy")[1] == pytest.approx(xs)
    assert abs(smooth((xs, (-1) ** xs), "heavy")[1][60:-60]).max() < 0.02


def test_a_zoom_between_two_points_still_shows_the_line():
    curves = Curves(Chart([Line("", [0, 100], [0, 10])]))
    [[(xs, ys)]] = curves.visible(curves.raw, curves.x_axis((20, 30), 5), 50)
    assert (xs.tolist(), ys.tolist()) == ([20, 30], pytest.approx([2, 3]))


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (round_axis(3, 1241, 4), "500 1,000"),
        (round_axis(0, 450_000, 5), "0 100k 200k 300k 400k"),
        (round_axis(0, 2, 8, whole=True), "0 1 2"),
        (round_axis(3, 93, 4, whole=True), "20 40 60 80"),
        (round_axis(0.5, 1.5, 4, whole=True), "1"),
        (round_axis(0, 5500, 4, time=True), "0 30m 1h 1h30m"),
        (round_axis(1e-5, 0.02, 4, log=True), "1e-5 1e-4 0.001 0.01"),
        (row_axis(0.31, 0.69, 9), "0.3 0.4 0.5 0.6 0.7"),
    ],
)
def test_ticks_are_round(axis, labels):
    assert " ".join(label for _, label in axis.ticks) == labels


@given(st.floats(-1e9, 1e9), st.floats(0, 1e9), st.integers(2, 60))
def test_a_y_axis_covers_its_data_and_never_repeats_a_label(low, span, rows):
    axis = row_axis(low, low + span, rows)
    assert axis.share(low) > -1e-5 and axis.share(low + span) < 1 + 1e-5
    assert len({label for _, label in axis.ticks}) == len(axis.ticks) > 0


def test_csv_has_every_point_and_no_formula():
    rows = list(csv.reader(to_csv(Chart([Line('=a,"b"', [1, 2], [-0.1, math.nan])])).splitlines()))
    assert rows == [["series", "step", "value"], ['\'=a,"b"', "1", "-0.1"], ['\'=a,"b"', "2", "nan"]]


@pytest.mark.parametrize("log", [False, True])
def test_svg_keeps_text_as_text_and_fetches_nothing(log):
    name = "<script>&\x1b[31m{x}%s"
    lines = [Line(name, [1, 2, 4, 8], [1, math.nan, 3, 9]), Line("empty", [], [])]
    svg = to_svg(Chart(lines, [Marker("best", 4, 3)], name, name, log_x=log, log_y=log), name)
    nodes = list(ElementTree.fromstring(svg).iter())
    assert sum(node.text == "<script>&{x}%s" for node in nodes if node.tag.endswith("}text")) == 4
    assert "8: 9" in [node.text for node in nodes if node.tag.endswith("}title")]
    assert not [node for node in nodes if node.tag.endswith("script") or any("href" in key for key in node.attrib)]
    assert "@import" not in svg


def test_svg_of_nothing_is_refused():
    with pytest.raises(RankwatchError, match="no point"):
        to_svg(Chart([Line("loss", [1], [math.nan])]))


def test_svg_has_room_for_every_name_and_no_tooltip_where_a_zoom_cuts_a_line():
    lines = [Line(f"a line with a long name {index}", [0, 10, 20], [0, 1, 2]) for index in range(30)]
    root = ElementTree.fromstring(to_svg(Chart(lines), window=(5, 15)))
    names = [node for node in root.findall("{*}text") if (node.text or "").startswith("a line")]
    assert len(names) == 30
    assert all(float(node.get("x")) < 800 and float(node.get("y")) < int(root.get("height")) for node in names)
    assert {node.text for node in root.findall("{*}g/{*}title")} == {"10: 1"}
