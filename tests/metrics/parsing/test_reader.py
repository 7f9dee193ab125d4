"""The reader gives the same answer however the bytes reach it, and nothing in them harms it."""

import math
import random
import re
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.metrics.parsing import reader as reading
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.formats import LONGEST_LINE
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.parsing.series_table import MAX_SERIES_PER_RANK
from rankwatch.metrics.source import epoch_of_batch
from rankwatch.snapshots import ranking as snapshots
from rankwatch.snapshots.values import named_snapshots
from tests.metrics.parsing.sampled import SAMPLES, findings, read

LINES = [line for sample in SAMPLES for line in sample.log.splitlines(keepends=True)]
ODD = [
    b"\n",
    b"\r",
    b"\b",
    b"\x1b",
    b"\x1b[A",
    b"\x1b[31m",
    b"\0",
    b"\xff",
    b"nan",
    b"-inf",
    b"1e999",
    b"9" * 400,
    b".",
]
ODD += [b"-", b",", b"/", b"{step}", b"[1,2]<stdout>:", b"7: ", b"[rank3]:", b" " * LONGEST_LINE, b"0", b"%|"]


def spoiled(chance, count):
    """Lines of all formats, some with a piece cut out or put in."""
    lines = []
    for line in chance.choices(LINES, k=count):
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(line) + 1)
            line = line[:at] + chance.choice(ODD) + line[at + chance.randrange(4) :]
        lines.append(line)
    return b"".join(lines)


def lengthened(chance, log, count):
    """The log's lines in any order, with some digits changed."""
    lines = chance.choices(log.splitlines(keepends=True), k=count)
    return re.sub(rb"\d", lambda digit: chance.choice([digit[0]] * 9 + [b"0", b"1"]), b"".join(lines))


def pieces(chance, log, count):
    cuts = sorted(chance.randrange(len(log) + 1) for _ in range(count))
    return [log[start:end] for start, end in pairwise([0, *cuts, len(log)])]


def test_a_byte_at_a_time():
    for sample in SAMPLES:
        assert findings(read(*(bytes([byte]) for byte in sample.log))) == findings(read(sample.log)), sample.title


@settings(max_examples=40)
@given(st.integers())
def test_neither_splits_nor_restarts_matter(seed):
    chance = random.Random(seed)
    log = spoiled(chance, 30)
    reader = LogReader(log_formats())
    for piece in pieces(chance, log, 25):
        reader.feed(piece)
        reader = LogReader.restore(log_formats(), reader.state())
    reader.finish()
    assert findings(reader) == findings(read(log))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_reading_by_columns_agrees_with_reading_by_lines(seed, monkeypatch):
    chance = random.Random(seed)
    for sample in SAMPLES:
        log = lengthened(chance, sample.log, 300)
        rank = chance.choice([None, None, 3])
        by_lines = read(log, rank=rank)
        with monkeypatch.context() as patch:
            patch.setattr(reading, "BULK_BYTES", 0)
            assert findings(read(*pieces(chance, log, 1), rank=rank)) == findings(by_lines), sample.title


@pytest.mark.parametrize("sample", [each for each in SAMPLES if "Caffe" in each.title], ids=lambda each: each.title)
def test_reading_only_test_results_ranks_alike(sample):
    routine = b"I0304 10:00:06.000100  42 solver.cpp:218] Iteration 5 (2.5 iter/s, 2s/5 iters), loss = 0.9\n" * 30
    log = (routine + sample.log) * 3 + routine + b"step 7 val_loss=0.125\nsaved model to m_7.pt\n" + routine * 2
    whole, skimmed = read(log), read(log, only=frozenset())
    assert len(log_formats().skimmed(log)) < len(log)
    assert "loss" not in {name for name, _ in skimmed.series}
    assert named_snapshots([skimmed], "test_loss") == named_snapshots([whole], "test_loss")
    assert findings(skimmed)[0]["test_loss", None] == findings(whole)[0]["test_loss", None]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_spoiled_logs_break_nothing(seed, monkeypatch):
    chance = random.Random(seed)
    log = spoiled(chance, 1500) + chance.randbytes(5000)
    reader = read(log)
    for (name, _), series in reader.series.items():
        assert all(math.isfinite(x) for x in series.xs)
        assert list(series.xs) == sorted(series.xs)
        assert len(series.steps) == len(series.epochs) == len(series.times) == len(series)
        snapshots.remarks([reader], named_snapshots([reader], name), name)
    assert not re.search(r"[\0-\x1f\x7f-\x9f]", reader.last_line)
    monkeypatch.setattr(reading, "BULK_BYTES", 0)
    assert findings(read(log)) == findings(reader)


def test_a_bar_drawn_100000_times_is_one_point_and_is_progress():
    reader = LogReader(log_formats())
    drawing = "\r\x1b[32mEpoch 1:  50%%|█████     | 5/10 [00:01<00:01, 4.00it/s, loss=0.%05d]\x1b[0m"
    for start in range(0, 100_000, 1000):
        reader.feed("".join(drawing % number for number in range(start, start + 1000)).encode())
    assert reader.last_line.endswith("loss=0.99999]")
    assert len(reader.state()) < 8000
    progress = reader.progress
    reader.feed(b"\r 60%|######    | 6/10 [00:01<00:01]\r")
    assert reader.progress > progress
    assert list(reader.series["loss", None].values) == [0.99999]


def test_a_line_with_no_end_takes_no_memory():
    reader, piece = read(), b"x" * (1 << 20)
    reader.feed(b"step 1 loss=0.5 ")
    tracemalloc.start()
    for _ in range(50):
        reader.feed(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    reader.feed(b"\nstep 2 loss=0.25\n")
    assert peak < len(piece)
    assert list(reader.series["loss", None].values) == [0.5, 0.25]


def test_endless_names_leave_room_for_the_common_ones():
    reader = read(*(f"step {step} layer{step}_loss=0.5\n" for step in range(300)), "step 300 loss=0.1\n")
    assert len(reader.series) == MAX_SERIES_PER_RANK + 1
    assert ("loss", None) in reader.series


def test_a_repeated_warning_is_not_novel():
    reader = read("2024-03-04 10:00:00 waiting for the store\n")
    novel = reader.novel
    reader.feed(b"2024-03-04 10:00:05 waiting for the store\n")
    assert (reader.novel, reader.progress) == (novel, 0)
    reader.feed(b"2024-03-04 10:00:09 connected\n")
    assert reader.novel > novel


def test_a_given_rank_overrides_the_printed_one():
    reader = read("Node[0] Epoch[0] Batch [20]\tSpeed: 5.5 samples/sec\n", rank=2)
    assert (list(reader.series), reader.own_rank) == ([("speed", 2)], 0)


def test_x_goes_on_across_epochs():
    reader = read(*(f"epoch {epoch} step {step} loss=0.5\n" for epoch in (0, 1) for step in (10, 20)))
    assert list(reader.series["loss", None].xs) == [10, 20, 30, 40]


def test_a_state_that_is_damaged_or_of_other_rules_is_refused():
    state = read("step 1 loss=0.5\n").state()
    for formats, stored in (
        (log_formats(), state[:-1]),
        (log_formats(), b""),
        (log_formats(None, ["(?P<x>a)"]), state),
    ):
        with pytest.raises(ValueError, match="damaged"):
            LogReader.restore(formats, stored)


@pytest.mark.parametrize(
    ("places", "is_resumed", "epoch"),
    [
        ([(0, 10), (0, 20)], False, None),
        ([(0, 20), (1, 10)], False, 1),
        ([(0, 20), (1, 30)], False, None),
        ([(3, 10), (3, 20)], True, 3),
        ([(3, 20), (4, 20)], True, 4),
        ([(3, 70), (4, 90)], True, None),
    ],
)
def test_a_step_needs_its_epoch_only_where_it_counts_again(places, is_resumed, epoch):
    reader = read(*(f"epoch {number} step {step} loss=0.5\n" for number, step in places))
    assert epoch_of_batch(reader, is_resumed) == epoch


@pytest.mark.parametrize(
    ("log", "total"),
    [
        ("step 99/100 loss=0.5", 100),
        ("step 00099/00100 (99.00%) | loss: 0.5", 100),
        ("iter 1,000/280,000 loss=0.5", 280000),
        ("    - max_step : 500\nepoch 1 step 10 loss=0.5\nepoch 2 step 20 loss=0.4", 500),
        ("  Total optimization steps = 1,200", 1200),
        ("max_steps: -1\nstep 10 loss=0.5", None),
        ("max_steps: 5\nstep 10 loss=0.5", None),
        ("max_steps: 500\nepoch 1 step 20 loss=0.5\nepoch 2 step 10 loss=0.4", None),
        ("Epoch [1/5], Step [100/600], Loss: 0.45", None),
        ("Epoch 1/5\nstep 100/600 loss=0.45", None),
        ("step 600/600 loss=0.45\nstep 100/600 loss=0.4", None),
        ("batch 100/600 loss=0.45", None),
        ("Step 1/12 : FROM ubuntu", None),
    ],
)
def test_a_total_is_given_only_where_the_steps_count_towards_it(log, total):
    assert read(log).total_steps == total


def test_lightnings_version_is_no_series():
    reader = LogReader(log_formats())
    reader.feed(b"Epoch 0:  50%|#####     | 1/2 [00:01<00:01,  4.00it/s, v_num=3, train_loss=0.900]\n")
    assert {name for name, _ in reader.series} == {"loss", "speed"}
