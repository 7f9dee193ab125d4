import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from rankwatch.text import strict_json
from rankwatch.workflows.benchmarks import bandwidth, sparse


def bandwidth_text(seconds, store="dist_sync"):
    return (
        f"INFO:root:Namespace(gpus='0', kv_store='{store}')\r\n"
        "INFO:root:num of arrays = 3, total size = 50.000000 MB\r\n"
        f"INFO:root:iter 1, {seconds:f} sec, 0.000000 GB/sec per gpu, error 0.000002\r\n"
        f"INFO:root:iter 2, {seconds:f} sec, 0.000000 GB/sec per gpu, error 0.000001\r\n"
    )


def sparse_text(seconds, batches=10):
    return (
        "12:00 device = cpu, count = 1\n"
        f"12:00 result: epoch 0, {batches} batches, 9.5 sec, accuracy nan\n"
        f"12:00 result: epoch 1, {batches} batches, {seconds} sec, accuracy 0.75\n"
        "12:00 result: total 12.5 sec\n"
    )


@pytest.mark.parametrize(("reader", "text"), [(bandwidth, bandwidth_text(0.1)), (sparse, sparse_text(5e-05))])
@given(st.integers(0, 260))
def test_a_growing_log_reads_like_a_whole_one(reader, text, cut):
    ended = text.rfind("\n", 0, cut) + 1
    assert reader.read_log(text[ended:], reader.read_log(text[:cut])) == reader.read_log(text)


def test_bandwidth_json_and_a_slow_host():
    logs = {rank: bandwidth.read_log(bandwidth_text(seconds)) for rank, seconds in enumerate([0.1, 0.1, 0.1, 0.4])}
    document = bandwidth.as_json(logs, dict(enumerate("aabcd")))
    assert (document["arrays"], document["size_mb"], logs[0].worst_error) == (3, 50, 2e-6)
    assert document["iterations"][0] == {"iter": 1, "seconds": 0.1, "gb_per_s": 0, "error": 2e-6, "wire_gb_per_s": 1}
    assert [tuple(host.values()) for host in document["hosts"]] == [
        ("a", 2, False),
        ("b", 1, False),
        ("c", 0.25, True),
        ("d", None, False),
    ]
    assert document["ranks"][4]["size_mb"] is None


def test_a_store_on_one_host_has_no_wire():
    assert bandwidth.read_log(bandwidth_text(0.1, "device")).median_wire_rate is None


def test_sparse_json():
    first, second = sparse.as_json({0: sparse.read_log(sparse_text(3.0))}, 2)["ranks"]
    assert (first["epoch_seconds"], first["accuracy"], first["total_seconds"]) == ([9.5, 3], [None, 0.75], 12.5)
    assert (second["rank"], second["epoch_seconds"], second["total_seconds"]) == (1, [], None)
    assert [sparse.is_result_line(line) for line in sparse_text(1).splitlines()] == [False, True, True, True]


def test_the_breakdown_is_per_batch_and_needs_every_rank():
    def run(batches, *seconds):
        return {rank: sparse.read_log(sparse_text(own, batches)) for rank, own in enumerate(seconds)}

    runs = {"io": run(10, 1, 2), "compute": run(20, 2, 2), "communication": run(20, 1), "whole": run(10, 4, 4)}
    assert [tuple(asdict(part).values()) for part in sparse.breakdown(runs, 2)] == [
        ("io", 0.2, 0.5),
        ("compute", 0.1, 0.25),
        ("communication", None, None),
        ("whole", 0.4, 1),
    ]


FIGURES = ["0", "0.000000", "-1", "nan", "-nan", "inf", "1e-400", "9" * 20, "9" * 5000, "٣", "", "\n", "\r"]


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(FIGURES)), max_size=5))
def test_logs_with_any_figures_give_strict_json(changes):
    parts = re.split(r"(\d[\d.]*)", bandwidth_text(0.1) + sparse_text(3.0))
    for at, figure in changes:
        parts[1 + 2 * (at % (len(parts) // 2))] = figure
    rates = {0: bandwidth.read_log("".join(parts)), 1: bandwidth.read_log(bandwidth_text(0.1))}
    epochs = {0: sparse.read_log("".join(parts))}
    breakdown = sparse.breakdown(dict.fromkeys((*sparse.PARTS, "whole"), epochs), 1)
    strict_json([bandwidth.as_json(rates, {0: "a", 1: "b"}), sparse.as_json(epochs, 1), list(map(asdict, breakdown))])
    assert not any(rate.slow for rate in bandwidth.host_rates(rates, {0: "a"}))
