"""What the reader keeps to show its working."""

from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.parsing.unread import UnreadLines
from tests.metrics.parsing.sampled import read


def test_an_unread_line_comes_with_a_pattern_that_reads_it():
    log = "".join(f"2024-03-04 10:00:0{n} it's round {n * 7:3} → objective (raw) {n / 8} x\n" for n in range(1, 5))
    reader = LogReader(log_formats())
    reader.unread = UnreadLines()
    reader.feed((log + "step 1 loss=0.5\nno numbers\n" * 9 + "seen only 1 time\n").encode())
    [unread] = reader.unread.frequent()
    assert (unread.count, unread.sample) == (4, "it's round   7 → objective (raw) 0.125 x")
    assert "'" not in unread.pattern
    series = read(log, formats=log_formats(None, [unread.pattern])).series
    assert list(series["raw", None].values) == [0.125, 0.25, 0.375, 0.5]


def test_thousands_are_one_number():
    log = "".join(f"made {count:,} widgets\n" for count in (1200, 990, 1_310_000))
    lines = UnreadLines()
    for line in log.encode().splitlines():
        lines.add(line)
    [unread] = lines.frequent()
    series = read(log, formats=log_formats(None, [unread.pattern])).series
    assert list(series["made", None].values) == [1200, 990, 1_310_000]


def test_a_series_keeps_its_origin_when_it_is_renamed_or_stored():
    reader = read("epoch 1 loss=0.75\n", "iter 5: loss 0.5, time 3ms\n")
    reader = LogReader.restore(log_formats(), reader.state())
    assert reader.origin("epoch_loss", None) == ("general", "epoch 1 loss=0.75")
    assert reader.origin("loss", None) == ("nanogpt", "iter 5: loss 0.5, time 3ms")
