import math
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.workflows.benchmarks.scaling import Curve, Point, Result, as_json, combine, points, series, verdict
from rankwatch.workflows.benchmarks.scaling_csv import from_csv, to_csv
from rankwatch.workflows.benchmarks.scaling_speed import Measurement, measure
from rankwatch.workflows.benchmarks.scaling_svg import speedup_svg

HEADER = "num_gpus,img_processed_per_sec\n"


def curve(speeds, name="net"):
    """On hosts of two devices."""
    results = [Result(n, max(1, n // 2), "succeeded" if speed else "failed", speed) for n, speed in speeds.items()]
    return Curve(name, tuple(results), 32)


def test_points():
    assert [series(n) for n in (1, 4, 6)] == [[1], [1, 2, 4], [1, 2, 4, 6]]
    assert [(point.devices, point.kvstore) for point in points(3, 3)] == [
        *((n, "device") for n in (1, 2, 3)),
        *((n, "dist_sync_device") for n in (6, 9)),
    ]
    assert Point(2, 3).fill(["{nodes}x{devices}={total_devices}", "{other}"]) == ["2x3=6", "{other}"]


def test_a_speed_is_the_sum_of_medians_after_warm_up():
    found = measure({0: [1, 20, 60, 80] + [100] * 8, 1: [5, math.inf, math.nan, *[50] * 5, 3, *[50] * 5]}, 2)
    assert found == Measurement(150, samples=17, steady=True, enough=True)


def test_a_silent_worker_gives_no_partial_sum_unless_speeds_are_the_whole_jobs():
    speeds = {1: [10, 90, 90], 2: [10, 91, 91]}
    assert measure(speeds, 3) == Measurement(None, cause="rank 0 logged no speed")
    assert measure(speeds, 3, whole_job=True).speed == 90
    assert measure({0: [0]}, 1, whole_job=True).speed is None


def test_a_point_goes_on_while_it_is_short_or_drifting():
    assert not measure({0: [100] * 20, 1: [100] * 5}, 2).enough
    rising = [100 + 5 * step for step in range(90)]
    assert not measure({0: rising[:20]}, 1).enough
    long = measure({0: rising}, 1)
    assert (long.enough, long.steady) == (True, False)


def test_repeats():
    repeats = [Measurement(speed, 8, True) for speed in (90, 120, 100)]
    assert combine(Point(1, 2), repeats) == Result(2, 1, "succeeded", 100, 0.3, 24, True)
    assert combine(Point(1, 2), repeats[:1]).spread is None
    assert combine(Point(1, 2), [*repeats, Measurement(None, cause="why")]) == Result(2, 1, "failed", cause="why")


@pytest.mark.parametrize(
    ("speeds", "sentence"),
    [
        ({1: 100, 2: 188, 4: 232, 8: 440}, "efficiency falls from 94% to 58% on going from one host to two"),
        ({1: 100, 2: 100}, "efficiency falls from 100% to 50% on going from one device to two"),
        ({1: 100, 2: 196, 4: None, 8: 760}, "efficiency stays at 95% or more up to 8 devices"),
        ({1: 100, 2: 192, 4: 370, 8: 712}, "efficiency slips to 89% at 8 devices, with no one step to blame"),
        ({1: None, 2: 188}, "there are no speedups, since one device has no speed"),
        ({1: 5, 2: None}, "only one device has a speed"),
    ],
)
def test_verdict(speeds, sentence):
    assert verdict(curve(speeds)) == sentence


def test_json_has_null_for_what_is_unknown():
    with_baseline, without = as_json([curve({1: 100, 2: 190, 4: None}), curve({1: None, 2: 190})])["networks"]
    figures = [(p["speed"], p["speedup"], p["efficiency"]) for p in with_baseline["points"] + without["points"]]
    assert figures == [(100, 1, 1), (190, 1.9, 0.95), (None,) * 3, (None,) * 3, (190, None, None)]


def test_csv_has_no_row_for_a_gap():
    assert to_csv(curve({1: 100.25, 2: None, 4: 1234567.5})) == HEADER + "1,100.25\n4,1234567.5\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1,100.5\n2,0\n4,1200.5",
        'Num_GPUs, img_processed_per_sec,\r\n\r\n4,"1,200.5",\r\n1, 100.5\r\n2,\r\n,,\r\n',
        "sep=;\nimg_processed_per_sec;num_gpus\n100,5;1\n0;2\n1.200,5;4\n",
        "Scaling of May\n\nnum_gpus;img_processed_per_sec\n1;100,5\n2;0\n4;1\xa0200,5\n",
    ],
)
def test_old_and_resaved_tables(text):
    assert [(r.devices, r.speed) for r in from_csv("n", text, "f").results] == [(1, 100.5), (2, None), (4, 1200.5)]


@pytest.mark.parametrize("row", ["2,fast", "0,5", "2.5,5", "2,-5", "2,inf", "1,7", "2,1,200.5"])
def test_a_bad_row_is_named(row):
    with pytest.raises(InputError, match="f, line 3"):
        from_csv("n", f"{HEADER}1,5\n{row}\n", "f")


def test_a_huge_table_is_refused():
    with pytest.raises(InputError, match="over 1,000 lines"):
        from_csv("n", HEADER + "1,5\n" * 1000, "f")


@given(st.text('0123456789,;."e-\n\0 ', max_size=20))
def test_any_table_is_read_or_refused(rows):
    try:
        read = from_csv("n", HEADER + rows, "f")
    except InputError as error:
        assert str(error).startswith("f, line ")
    else:
        assert all(result.speed is None or result.speed > 0 for result in read.results)


@given(st.dictionaries(st.sampled_from([1, 2, 3, 64, 10**7]), st.just(0) | st.floats(1e-14, 1e14), max_size=4))
def test_any_table_that_is_read_can_be_shown_and_written_again(speeds):
    read = from_csv("n", HEADER + "".join(f"{devices},{speed}\n" for devices, speed in speeds.items()), "f")
    again = from_csv("n", to_csv(read), "f")
    assert {r.devices: r.speed for r in again.results} == pytest.approx({n: s for n, s in speeds.items() if s})
    assert verdict(read) and ElementTree.fromstring(speedup_svg([read])).tag.endswith("svg")


def test_the_picture_has_tooltips_and_no_script():
    name = "<script>&\x1b"
    svg = ElementTree.fromstring(speedup_svg([curve({1: 100, 2: None, 6: 450}, name), curve({2: 5})], "cpu"))
    assert not svg.findall(".//{*}script")
    assert [title.text for title in svg.findall(".//{*}g[@class='dots']/{*}title")] == [
        "<script>& on 1 CPU: speedup 1.00, 100 images/s, batch 32 per CPU",
        "<script>& on 6 CPUs: speedup 4.50, 450 images/s, batch 32 per CPU",
    ]
    assert {"ideal", "6", "CPUs (log scale)", "net (no baseline)"} <= {text.text for text in svg.findall(".//{*}text")}
