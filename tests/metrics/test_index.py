import math
import random

from hypothesis import given
from hypothesis import strategies as st

from rankwatch.job.options import make_job
from rankwatch.job.plan import make_plan
from rankwatch.metrics import index as digest_module
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.series import Series
from rankwatch.metrics.thinning import thin
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import ORDER_RECORD
from rankwatch.store.run import create_run


def stored_run():
    run = create_run(make_job({"command": ["true"], "per_host": 2}))
    return run, run.claim(1, make_plan(run.job, LaunchTable(), run.job.hosts))


def arrive(attempt, rank, data, at=0):
    with attempt.log_path(attempt.plan.workers[rank]).open("ab") as log, attempt.order_path.open("ab") as order:
        order.write(ORDER_RECORD.pack(rank, len(data), log.tell(), at))
        log.write(data)


def losses(digest):
    return [list(series.values) for series in digest.attempts[0].series("loss")]


def test_points_get_the_time_at_which_they_arrived():
    run, attempt = stored_run()
    for at, piece in enumerate([b"step 1 loss=3\nstep 2 lo", b"ss=2\n", b"step 3 loss=1"]):
        arrive(attempt, 1, piece, at)
        arrive(attempt, 0, b"hello\n", at)
    digest = MetricsIndex(run)
    assert digest.catch_up()
    [series] = digest.attempts[0].series("loss")
    assert (series.rank, list(series.values), list(series.times)) == (1, [3, 2], [0, 1])


def test_a_cache_is_gone_on_from_and_a_damaged_one_is_ignored(monkeypatch):
    monkeypatch.setattr(digest_module, "_CACHE_AFTER_BYTES", 0)
    monkeypatch.setattr(digest_module, "_CACHE_EVERY_S", -1)
    run, attempt = stored_run()
    arrive(attempt, 0, b"step 1 loss=3\nstep 2 lo")
    first = MetricsIndex(run)
    first.catch_up()
    first.attempts[0].save_cache()
    arrive(attempt, 0, b"ss=2\n")
    second = MetricsIndex(run)
    second.catch_up(0)
    assert losses(second) == [[3]]
    second.catch_up()
    assert losses(second) == [[3, 2]]
    cache = attempt.folder / "cache"
    cache.write_bytes(cache.read_bytes()[:-9])
    third = MetricsIndex(run)
    third.catch_up()
    assert losses(third) == [[3, 2]]


@given(st.integers(0, 99), st.sampled_from([128, 1000]))
def test_thinning_bounds_a_series_and_keeps_its_extremes_and_ends(seed, most):
    chance, series, values = random.Random(seed), Series("loss"), []
    for step in range(3000):
        values.append(math.nan if step == 5 else chance.random())
        series.append(values[-1], step)
        if len(series) > most:
            thin(series, most)
    finite = [value for value in values if value == value]
    assert len(series) <= most and list(series.xs) == list(series.steps) == sorted(set(series.steps))
    assert {min(finite), values[0], values[-1]} <= set(series.values)
    assert all(value == values[int(step)] or step == 5 for step, value in zip(series.steps, series.values, strict=True))


def test_an_exception_that_names_a_step_is_no_progress():
    run, attempt = stored_run()
    arrive(attempt, 0, b"step 4 loss=3\nOSError: cannot read the batch of step 106\n")
    digest = MetricsIndex(run)
    digest.catch_up()
    assert digest.sources[0].step == 4
