import pytest

from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.diagnosis.imbalance.report import NoBatches
from rankwatch.errors import InputError
from rankwatch.external.traces import TraceFolder
from rankwatch.metrics.traces import TraceReader
from tests.diagnosis.imbalance import made


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_live_folder_from_before_it_exists(tmp_path, monkeypatch):
    fed, feed = [], TraceReader.feed
    monkeypatch.setattr(TraceReader, "feed", lambda reader, data: (fed.append(data), feed(reader, data)))
    rows, path = made.rows(2, 80, {(1, "forward"): 2}), tmp_path / "trace"
    folder = TraceFolder(path, Layout("live", ranks=2, hosts={0: "n1", 1: "n2"}))
    with pytest.raises(NoBatches, match="no Trace"):
        folder.refresh()
    made.write(path, rows[:1])
    with pytest.raises(NoBatches, match="missing rank 1"):
        folder.refresh()
    text = made.text(rows[1])
    for start in range(0, len(text), 80):
        append(path / "Trace.1", text[start : start + 80])
        live = folder.refresh()
        assert live.batches + live.table.incomplete_batches == 80
    assert folder.refresh() is live
    assert sum(map(len, fed)) == len(made.text(rows))
    assert live.figures == made.analysed(rows).figures
    assert live.sentences[0].startswith("rank 1 on n2 is")


def test_files_that_are_rewritten_or_removed(tmp_path):
    folder = TraceFolder(made.write(tmp_path, made.rows(3, 10)))
    folder.refresh()
    for batches in (5, 30):
        rows = made.rows(3, batches, seed=batches)
        made.write(tmp_path, rows)
        assert folder.refresh().figures == made.analysed(rows).figures
    (tmp_path / "Trace.2").unlink()
    assert folder.refresh().ranks == 2


def test_a_bad_row_is_refused_until_it_is_mended(tmp_path):
    folder = TraceFolder(made.write(tmp_path, made.rows(2, 10)))
    folder.refresh()
    append(tmp_path / "Trace.1", "oops\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"Trace.1:11: "):
            folder.refresh()
    made.write(tmp_path, made.rows(2, 10))
    assert folder.refresh().batches == 10
