"""Against a stand-in for nvidia-smi."""

import os
import pwd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent import gpus
from tests.lab import until
from tests.lab.gpus import install_nvidia_smi


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))


def calls(folder):
    return (folder / "nvidia-smi.calls").read_text().count("--query-gpu=")


def test_figures_and_whose_processes(tmp_path):
    install_nvidia_smi(tmp_path, processes=f"GPU-aa, {os.getpid()}, 30000\nGPU-aa, 99999999, [N/A]\n")
    busy, idle = gpus.Reader().fresh(30)["gpus"]
    assert busy == {
        "index": 0, "uuid": "GPU-aa", "name": "NVIDIA A100-SXM4-40GB", "use_pct": 97, "temperature": 71,
        "memory_used": 30 << 30, "memory_total": 40 << 30,
        "processes": [
            {"pid": os.getpid(), "user": pwd.getpwuid(os.getuid()).pw_name, "mine": True, "memory": 30000 << 20},
            {"pid": 99999999, "user": None, "mine": None, "memory": None},
        ],
    }  # fmt: skip
    assert (idle["use_pct"], idle["processes"]) == (0, [])


def test_what_the_driver_does_not_say_is_unknown(tmp_path):
    listed = "Unable to determine the device handle for GPU0\n"
    listed += "1, GPU-bb, [N/A], [Insufficient Permissions], 8, [Not Supported], A, B\n"
    install_nvidia_smi(tmp_path, listed, "GPU-bb, [Not Supported], [Not Supported]\n")
    [gpu] = gpus.Reader().fresh(30)["gpus"]
    assert {key for key, value in gpu.items() if value is None} == {
        "use_pct",
        "memory_used",
        "temperature",
        "processes",
    }
    assert (gpu["index"], gpu["name"]) == (1, "A, B")


def test_absent_broken_and_empty(tmp_path):
    reader = gpus.Reader()
    assert reader.fresh(30) == {"gpus": None, "problem": gpus.ABSENT, "age_s": None}
    install_nvidia_smi(tmp_path, "Failed to initialize NVML: Driver/library version mismatch\n")
    assert (reading := reader.fresh(30))["gpus"] is None and "version mismatch" in reading["problem"]
    install_nvidia_smi(tmp_path, "No devices were found\n")
    assert reader.fresh(30)["gpus"] == []


def test_latest_asks_only_now_and_then(tmp_path):
    install_nvidia_smi(tmp_path)
    reader = gpus.Reader(every_s=600)
    until(lambda: reader.latest()["gpus"])
    assert all(reader.latest()["gpus"] for _ in range(100))
    reader.fresh(30)
    assert calls(tmp_path) == 2


def test_a_hang_blocks_nobody_and_queries_do_not_pile_up(tmp_path):
    install_nvidia_smi(tmp_path)
    os.mkfifo(hang := tmp_path / "nvidia-smi.hang")
    reader = gpus.Reader(every_s=0, patience_s=600)
    assert reader.latest()["gpus"] is None
    with open(hang, "w"):  # It opens once the stand-in waits there.
        assert all(reader.latest()["gpus"] is None and reader.fresh(0.001)["gpus"] is None for _ in range(50))
        assert calls(tmp_path) == 1
        hang.unlink()
    until(lambda: reader.latest()["gpus"])


def test_a_long_hang_takes_the_old_figures_away(tmp_path):
    install_nvidia_smi(tmp_path)
    reader = gpus.Reader(patience_s=0.3)
    until(lambda: reader.fresh(30)["gpus"])
    os.mkfifo(tmp_path / "nvidia-smi.hang")
    assert reader.fresh(30) == {"gpus": None, "problem": "nvidia-smi hangs", "age_s": None}


@given(
    st.lists(st.lists(st.sampled_from(["0", "7.5", "[N/A]", "", "-1", "²", "GPU-a", "1e9"]), max_size=8), max_size=4)
)
def test_any_text_gives_numbers_or_unknown(rows):
    text = "\n".join(", ".join(row) for row in rows)
    gpus.add_processes(found := gpus.parse_gpus(text), text)
    assert all(gpu["index"] in (0, 7) and gpu["use_pct"] in (0, 7, None) for gpu in found)
