from msgspec import Struct

from rankwatch.metrics.log_files import LogFile, joined_series
from rankwatch.metrics.merging import MergedSource
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention
from tests.metrics.structured.made import points, read


class Known(Struct):
    series: dict = {}
    snapshots: list = []
    step: float | None = None
    total_steps: float | None = None

    def log(self, name, value, source):
        self.series.setdefault((name, 0), Series(name, rank=0, source=source)).append(value)


def test_each_series_comes_whole_from_the_surest_source_that_has_it():
    probe, log = Known(), Known()
    merged = MergedSource([probe, log], 0)
    log.log("loss", 0.5, "log")
    log.log("speed", 90, "log")
    assert merged.series["loss", 0].source == "log"
    probe.log("loss", 0.51234, "probe")
    found = {series.name: (series.source, list(series.values)) for series in merged.series.values()}
    assert found == {"loss": ("probe", [0.51234]), "speed": ("log", [90])}


def test_a_snapshot_that_two_sources_name_counts_once():
    probe = Known(snapshots=[Mention("/work/out/step-20.pt", 20)])
    log = Known(snapshots=[Mention("out/step-10.pt", 10), Mention("out/step-20.pt", 20)])
    paths = [mention.path for mention in MergedSource([probe, log]).snapshots]
    assert paths == ["out/step-10.pt", "/work/out/step-20.pt"]


def test_a_total_is_not_borrowed_from_a_source_that_counts_otherwise():
    merged = MergedSource([Known(step=10), Known(step=40, total_steps=400)])
    assert (merged.step, merged.total_steps) == (10, None)
    assert MergedSource([Known(step=40), Known(step=40, total_steps=400)]).total_steps == 400


def test_a_log_that_names_snapshots_keeps_its_test_results():
    table = read("step,loss,val_loss\n1,0.51,0.71\n", "metrics.csv")
    text = "step 500 loss=0.5\nstep 500 val_loss=0.7\n"
    assert points(MergedSource([table, read(text)])) == {"loss": [(1, 0.51)], "test_loss": [(1, 0.71)]}
    saving = read(text + "saved checkpoint to out/step-500.pt\n")
    assert points(MergedSource([table, saving])) == {"loss": [(1, 0.51)], "test_loss": [(500, 0.7)]}


def test_attempts_are_joined_without_repeating_a_history_or_a_chosen_series():
    tables = ["step,xent\n1,9\n2,8\n", "step,xent\n1,9\n2,7\n3,6\n"]
    attempts = [LogFile("", MergedSource([read(table)], None, {"loss": "xent"})) for table in tables]
    assert {one.name: list(one.values) for one in joined_series(attempts)} == {
        "xent": [9, 8, 7, 6],
        "loss": [9, 8, 7, 6],
    }
