import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.diagnosis.imbalance import charts, svg
from tests.diagnosis.imbalance import made


@pytest.fixture(scope="module")
def many():
    hosts = {rank: f"n{rank // 8}" for rank in range(1024)}
    return made.analysed(made.rows(1024, 20, {(700, "batch_read"): 5}), hosts=hosts)


def test_batch_charts_show_each_batch_after_the_warm_up():
    run = made.analysed(made.rows(2, 4, {(1, "forward"): 2}, np.array([[100], [200]]), power=0, noise=0))
    times, spreads = charts.batch_times(run, 80), charts.phase_spreads(run, 80)
    assert times.seqnos == spreads.seqnos == [2, 3]
    assert times.lines == {"total": [97.5] * 2, "max work": [92] * 2, "mean work": [82] * 2, "min sync": [5.5] * 2}
    assert spreads.stacked == {"batch_read": [0, 0], "forward": [20, 20], "backward": [0, 0], "optimizer": [0, 0]}
    assert spreads.tracelen == {"largest": [200, 200], "smallest": [100, 100]}
    assert charts.heat_map(run, 80, 10).cells == [[72 / 82] * 2, [92 / 82] * 2]
    bars = charts.rank_bars(run, 10)
    assert [(bar.label, bar.parts["forward"], len(bar.parts)) for bar in bars] == [("0", 0.04, 6), ("1", 0.08, 6)]


def test_a_narrow_chart_keeps_the_one_slow_batch():
    run = made.analysed(made.rows(batches=500, slow={(0, "forward"): 1 + 50 * (np.arange(500) == 333)}))
    chart = charts.batch_times(run, 40)
    assert (len(chart.seqnos), chart.batches_per_point) == (40, 13)
    assert chart.seqnos[np.argmax(chart.lines["total"])] == 333


@pytest.mark.parametrize(
    ("limit", "order", "slow", "last"),
    [
        (10, "worst", "700 n87", "1,015 others"),
        (128, "host", "700 in n87", "n127"),
        (8, "host", "700 in 640-767", "896-1023"),
    ],
)
def test_many_ranks_fit_and_the_straggler_stays_in_sight(many, limit, order, slow, last):
    bars, heat = charts.rank_bars(many, limit, order), charts.heat_map(many, 6, limit, order)
    assert ([bar.label for bar in bars if bar.is_straggler], bars[-1].label, len(bars)) == ([slow], last, limit)
    assert np.shape(heat.cells) == (limit, 6)
    assert [label for label, row in zip(heat.labels, heat.cells, strict=True) if min(row) > 1.3] == [slow]


def test_runs_are_compared_in_one_unit_and_one_rank_has_only_actual():
    one, four = made.analysed(made.rows(1, noise=0), batch=10), made.analysed(made.rows(4), batch=10)
    chart = charts.comparison([one, four])
    assert [[bar.label for bar in pair.bars] for pair in chart.pairs] == [["Actual"], ["Actual", "Best"]]
    assert (chart.unit, chart.pairs[0].bars[0].total) == ("ms per sample", pytest.approx(7.75))
    chart = charts.comparison([one, made.analysed(made.rows(4))])
    assert (chart.unit, chart.pairs[0].bars[0].total) == ("ms per batch", pytest.approx(77.5))


@pytest.mark.parametrize("rows", [made.rows(), made.rows(1, 1), made.rows(2, 3), made.rows(2, 9) * ([1, 1] + [0] * 10)])
def test_pictures_are_plain_svg_and_names_stay_text(rows):
    name = '<script>x("&")</script>'
    run = made.analysed(rows, name + "\x1b[31m\x00\udcff", hosts={0: name})
    for picture in (*svg.of_run(run).values(), svg.of_comparison([run])):
        root = ElementTree.fromstring(picture.encode())
        assert {element.tag.rpartition("}")[2] for element in root.iter()} <= {
            "svg",
            "title",
            "text",
            "rect",
            "polyline",
        }
        assert name in "".join(root.itertext())
        assert not any(word in picture for word in ("href", "url(", "nan", "inf"))


def test_pictures_of_many_ranks_stay_small(many):
    for picture in svg.of_run(many).values():
        assert int(ElementTree.fromstring(picture).get("height")) < 800


@pytest.mark.filterwarnings("error")
@settings(max_examples=settings().max_examples // 3)
@given(st.integers(1, 4), st.integers(1, 12), st.integers(0, 999), st.data())
def test_any_numbers_that_can_be_read_can_be_judged_and_drawn(ranks, batches, seed, data):
    rows, random = made.rows(ranks, batches), np.random.default_rng(seed)
    extremes = st.lists(st.sampled_from([0, 1, 1000, 2**31 - 1, 2**53 - 1]), min_size=1, max_size=2)
    for column in data.draw(st.sets(st.integers(2, 11))):
        rows[:, :, column] = random.choice(
            data.draw(extremes), data.draw(st.sampled_from([(ranks, 1), rows.shape[:2]]))
        )
    run = made.analysed(rows, batch=8)
    json.dumps(run.document(), allow_nan=False)
    for picture in [svg.of_comparison([run]), *svg.of_run(run).values()]:
        assert not re.search(r"\b(nan|inf)\b", picture)
