import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.metrics.history import History
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.series import Series
from rankwatch.plots.export import to_svg
from tests.metrics.parsing.sampled import read


def history_of(attempts):
    logs = [
        [SimpleNamespace(series={(each.name, each.rank): each}, snapshots=()) for each in ranks] for ranks in attempts
    ]
    return History(logs)


def series(name, rank, points, **options):
    made = Series(name, rank=rank, **options)
    for step, value in points:
        made.append(value, step, at=100 + step)
    return made


def points(line):
    return [(x, y) for x, y in zip(line.xs.tolist(), line.ys.tolist(), strict=True) if not math.isnan(y)]


def mxnet_log(epochs):
    reader = LogReader(log_formats(), 0)
    for epoch in epochs:
        for batch in (10, 20, 30):
            reader.feed(f"Epoch[{epoch}] Batch [{batch}]\tSpeed: 50.0 samples/sec\tcross-entropy=0.5\n".encode())
        reader.feed(f'Saved checkpoint to "model-{epoch + 1:04}.params"\n'.encode())
        reader.feed(f"Epoch[{epoch}] Validation-cross-entropy={epoch + 1}.0\n".encode())
    return reader


def test_speeds_add_up_and_losses_average():
    ranks = [series(name, rank, [(1, 10 + rank), (2, 20 + rank)]) for name in ("speed", "loss") for rank in (0, 1)]
    history = history_of([ranks])
    assert points(history.line("speed")) == [(1, 21), (2, 41)]
    assert points(history.line("loss")) == [(1, 10.5), (2, 20.5)]
    assert points(history.line("loss", rank=1)) == [(1, 11), (2, 21)]
    assert points(history.line("loss", "time")) == [(0, 10.5), (1, 20.5)]


def test_the_whole_jobs_speed_is_not_summed():
    ranks = [series("speed", rank, [(1, 800)], whole_job=True) for rank in (0, 1)]
    assert points(history_of([ranks]).line("speed")) == [(1, 800)]


def test_a_rank_that_is_a_line_behind_draws_no_fall():
    ranks = [series("speed", 0, [(1, 10), (2, 10)]), series("speed", 1, [(1, 10)])]
    assert points(history_of([ranks]).line("speed")) == [(1, 20), (2, 20)]


def test_one_ranks_nan_is_a_gap_and_spares_its_neighbours():
    ranks = [series("loss", 0, [(1, 1), (2, math.nan), (3, 3)]), series("loss", 1, [(1, 1), (2, 2), (3, 3)])]
    assert points(history_of([ranks]).line("loss")) == [(1, 1), (3, 3)]


def test_epochs_snapshots_and_a_resumed_attempt_share_the_step_axis():
    history = History([[mxnet_log([0, 1, 2])], [mxnet_log([2, 3])]])
    chart = history.curves().chart(["loss", "test_loss"], best="/work/model-0002.params")
    assert [x for x, _ in points(chart.lines[0])] == [*range(10, 91, 10), *range(70, 121, 10)]
    assert points(chart.lines[1]) == [(30, 1), (60, 2), (90, 3), (90, 3), (120, 4)]
    assert [(marker.kind, marker.x, marker.y) for marker in chart.markers] == [
        ("attempt", 70, None),
        ("snapshot", 30, 1),
        ("best", 60, 2),
        ("snapshot", 90, 3),
        ("snapshot", 120, 4),
    ]


def test_an_attempt_that_counts_steps_on_is_not_shifted():
    attempts = [[series("loss", 0, [(100, 2), (200, 1)])], [], [series("loss", 0, [(150, 1.5), (300, 0.5)])]]
    assert points(history_of(attempts).line("loss")) == [(100, 2), (200, 1), (150, 1.5), (300, 0.5)]


def test_a_single_lowest_point_survives_many_ranks_with_steps_of_their_own():
    ranks = [series("loss", rank, [(n * 600 + rank, 1.0) for n in range(40)]) for rank in range(600)]
    ranks[377].values[23] = -599
    line = history_of([ranks]).line("loss")
    assert len(line.xs) < 1000
    assert (line.xs[line.ys.argmin()], line.ys.min()) == (23 * 600 + 377, 0)


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=4, max_size=4), min_size=2, max_size=5))
def test_values_logged_for_one_step_are_all_kept(table):
    ranks = [series("loss", rank, zip((1, 1, 2, 2), row, strict=True)) for rank, row in enumerate(table)]
    line = history_of([ranks]).line("loss")
    assert line.xs.tolist() == [1, 1, 2, 2]
    assert line.ys == pytest.approx(np.mean(table, axis=0), abs=1e-6)


def test_no_series_gives_an_empty_chart():
    history = History([[LogReader(log_formats(), 0)]])
    assert (history.names, history.has_times, history.curves().chart(["loss"]).lines) == ([], False, [])


def test_nan_and_infinity_are_marked_and_a_restart_is_not():
    logs = ["step 1 loss=1\nstep 2 loss=inf\nstep 3 loss=nan\n", "step 2 loss=0.5\nstep 3 loss=0.4\n"]
    chart = History([[read(log)] for log in logs]).curves(["loss"]).chart(["loss"])
    assert {(marker.kind, marker.x) for marker in chart.markers} == {("attempt", 2), ("infinity", 2), ("NaN", 3)}
    assert "NaN at 3" in to_svg(chart)
