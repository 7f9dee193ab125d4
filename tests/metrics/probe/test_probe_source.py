import json

from rankwatch.metrics.history import History
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.progress import planned
from tests.metrics.test_index import arrive, stored_run


def report(attempt, rank, kind, **fields):
    with attempt.probe_path(attempt.plan.workers[rank]).open("a") as file:
        print(json.dumps({"kind": kind, "at": 0, "pid": 1, "clock": 0, **fields}), file=file)


def read(run):
    index = MetricsIndex(run)
    index.catch_up()
    return index


def test_a_trainers_pace_and_values_come_before_its_log_and_are_not_summed():
    run, attempt = stored_run()
    for rank in (0, 1):
        arrive(attempt, rank, b"step 9 loss=5 900 it/s\n")
        report(attempt, rank, "step", step=10, pace=7, total=80)
        report(attempt, rank, "values", via="trainer", step=10, values={"loss": 1.5})
    index = read(run)
    history = History.of(index)
    assert (list(history.line("speed").ys), list(history.line("loss").ys)) == ([7], [1.5])
    assert planned(index.attempts[0].shown, 10) == (80, 10)


def test_the_optimizers_pace_is_the_speed_only_until_the_job_gives_its_own():
    run, attempt = stored_run()
    for rank in (0, 1):
        report(attempt, rank, "step", step=10, pace=7, counted=True)
    index = read(run)
    assert (History.of(index).unit("speed"), index.attempts[0].series("speed")) == ("it/s", [])
    arrive(attempt, 0, b"step 510 224 images/s\n")
    index.catch_up()
    assert [len(source.series) for source in index.attempts[0].shown] == [1, 0]
    assert (History.of(index).unit("speed"), index.attempts[0].ranks[0].step) == ("images/s", 510)


def test_beside_steps_a_logged_value_is_no_progress():
    run, attempt = stored_run()
    report(attempt, 0, "step", step=1, counted=True)
    index = read(run)
    signs = index.attempts[0].steps, index.attempts[0].signs_of_life
    report(attempt, 0, "values", via="wandb", values={"gpu_heat": 70})
    index.catch_up()
    assert (index.attempts[0].steps, index.attempts[0].signs_of_life) == signs == (1, 1)


def test_the_time_left_is_not_fooled_by_a_backlog_that_arrived_at_once():
    run, attempt = stored_run()
    arrive(attempt, 0, b"".join(b"step %d/1000 loss=%d\n" % (step, step) for step in range(1, 501)), 100)
    assert planned(read(run).attempts[0].shown, 500) == (1000, None)
    for second in range(1, 11):
        arrive(attempt, 0, b"step %d/1000 loss=1\n" % (500 + 2 * second), 100 + second)
    assert planned(read(run).attempts[0].shown, 520) == (1000, 240)


def test_a_log_that_names_snapshots_keeps_its_own_test_results():
    run, attempt = stored_run()
    arrive(attempt, 0, b"epoch 3 val_loss=0.5\n")
    report(attempt, 0, "values", via="tensorboard", step=3, values={"val/loss": 0.51})
    assert [series.source for series in read(run).attempts[0].series("test_loss")] == ["probe"]
    arrive(attempt, 0, b"Saved checkpoint to model-3.pt\n")
    assert [list(series.epochs) for series in read(run).attempts[0].series("test_loss")] == [[3]]


def test_a_cache_holds_what_the_probe_has_reported(monkeypatch):
    monkeypatch.setattr("rankwatch.metrics.index._CACHE_AFTER_BYTES", 0)
    monkeypatch.setattr("rankwatch.metrics.index._CACHE_EVERY_S", -1)
    run, attempt = stored_run()

    def train(steps):
        for step in steps:
            report(attempt, 0, "step", step=step, pace=step, total=9)
            report(attempt, 0, "values", via="trainer", step=step, values={"train_loss": -step, "lr": 1})

    train([1, 2, 3])
    read(run).attempts[0].save_cache()
    train([4])
    index = MetricsIndex(run)
    index.catch_up(0)
    source = index.attempts[0].ranks[0]
    assert (source.step, source.total_steps) == (3, 9)
    index.catch_up()
    found = {name: list(series.values) for (name, _), series in source.series.items()}
    assert found == {"speed": [1, 2, 3, 4], "loss": [-1, -2, -3, -4], "lr": [1, 1, 1, 1]}
