import contextlib
import importlib.util
import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent import snapshot_files
from rankwatch.backends.agent.integrity import absent_companions, being_written
from rankwatch.backends.agent.snapshot_formats import Unsound, check_file

RECORDED = Path(__file__).parents[4] / "shared/data/recorded/caffe"

WRITERS = {
    "mxnet": """
import numpy; numpy.bool = bool
import mxnet as mx
dense = mx.nd.array([[0, 0, 0], [1, 0, 2]])
types = "float16 float32 float64 uint8 int8 int32 int64".split()
mx.nd.save("dense.params", {name: dense.astype(name) for name in types})
sparse = [a.tostype(kind) for a in (dense, dense * 0) for kind in ("csr", "row_sparse")]
mx.nd.save("sparse.params", sparse)
mx.npx.set_np()
mx.npx.save("numpy.params", [mx.np.array(1.0), mx.np.zeros((0, 3)), mx.np.ones(3).astype("bool")])
""",
    "torch": "import torch; torch.save(torch.nn.Linear(3, 2).state_dict(), 'model.pt')",
    "safetensors": "import numpy, safetensors.numpy as s; s.save_file({'w': numpy.ones(3)}, 'a.safetensors')",
    "h5py": """
import h5py
for name, options in {"old": {}, "new": {"libver": "latest"}, "block": {"userblock_size": 1024}}.items():
    with h5py.File(name + ".h5", "w", **options) as file:
        file["w"] = [1.0] * 9
""",
}


def safetensors_bytes():
    header = json.dumps({"__metadata__": {}, "w": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(9)


def npz_bytes():
    np.savez(buffer := io.BytesIO(), w=np.ones(3))
    return buffer.getvalue()


SAMPLES = {
    "a.safetensors": safetensors_bytes(),
    "a.npz": npz_bytes(),
    "a.caffemodel": b"\x0a\x03net\xa2\x06\x05layer",
    "a.solverstate": b"\x08\x64\x12\x01m\x1a\x02hh\x1a\x02hh\x20\x00",
    "a.caffemodel.h5": b"\x89HDF\r\n\x1a\n\x02\x08\x08\x00" + struct.pack("<QqQ", 0, -1, 64) + bytes(28),
    "oldest.params": struct.pack("<3Q2I3i2fQ", 0x112, 0, 1, 1, 2, 1, 0, 0, 0.5, 0.5, 0),
}


def described(path):
    return snapshot_files.describe([str(path)], [])["found"][0]


def cuts_called_ok(path):
    """Check that a file is whole, then cut it to every shorter length."""
    (whole,) = described(path)["files"]
    assert (whole.get("fault"), whole["size"]) == (None, path.stat().st_size)
    assert whole["is_checked"]
    missed = []
    for length in reversed(range(whole["size"])):
        os.truncate(path, length)
        with contextlib.suppress(Unsound):
            check_file(str(path), path.stat())
            missed.append(length)
    return missed


@pytest.mark.parametrize("name", SAMPLES)
def test_every_cut_is_seen(tmp_path, name):
    (tmp_path / name).write_bytes(SAMPLES[name])
    assert cuts_called_ok(tmp_path / name) == []


@pytest.mark.slow
@pytest.mark.parametrize("library", WRITERS)
def test_every_cut_of_a_real_file_is_seen(tmp_path, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    subprocess.run([sys.executable, "-c", WRITERS[library]], cwd=tmp_path, check=True)
    assert {tuple(cuts_called_ok(path)) for path in tmp_path.iterdir()} == {()}


@pytest.mark.skipif(not RECORDED.exists(), reason="no recorded Caffe snapshots")
def test_what_caffe_wrote():
    assert {check_file(str(path), path.stat()) for path in RECORDED.glob("*/_iter_*")} == {"caffemodel", "solverstate"}


@given(st.sampled_from(list(SAMPLES)), st.integers(0, 300), st.binary(min_size=1, max_size=8))
def test_damage_never_raises(tmp_path, name, at, noise):
    data = bytearray(SAMPLES[name])
    at %= len(data)
    data[at : at + len(noise)] = noise
    (tmp_path / name).write_bytes(data)
    (report,) = described(tmp_path / name)["files"]
    assert ("is_checked" in report) != bool(report.get("fault"))


def test_an_inner_archive_does_not_pass_for_the_outer(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.writestr("weights.npz", npz_bytes())
    assert cuts_called_ok(tmp_path / "a.keras") == []


def test_files_of_no_known_structure(tmp_path):
    (tmp_path / "old.pt").write_bytes(b"\x80\x02 a pickle")
    (tmp_path / "hole.pt").write_bytes(bytes(100))
    os.mkfifo(tmp_path / "pipe.pt")
    reports = [described(tmp_path / name)["files"][0] for name in ("old.pt", "hole.pt", "pipe.pt")]
    assert ["fault" in report for report in reports] == [False, True, True]
    assert not any(report.get("is_checked") for report in reports)
    assert "place" not in described(tmp_path / "absent")


@pytest.mark.parametrize(
    ("extra", "note"),
    [
        ({}, None),
        ({"_SUCCESS": b"", "v.data-00000-of-00001": b"x"}, None),
        ({"__0_0.distcp": npz_bytes() * 2, ".metadata": b"x"}, None),
        ({"__0_0.distcp": npz_bytes()}, ".metadata is missing"),
        ({"optimizer.pt": b""}, "optimizer.pt: it is empty"),
        ({"optimizer.pt.tmp": b"x"}, "it holds the temporary file optimizer.pt.tmp"),
        ({"m-00001-of-00002.bin": b"x"}, "m-00002-of-00002.bin is missing"),
        ({"m.index.json": b'{"weight_map": {"w": "b.bin"}}'}, "m.index.json: its shard b.bin is missing"),
    ],
)
def test_folders(tmp_path, extra, note):
    (tmp_path / "assets").mkdir()
    assert described(tmp_path)["files"] == []
    contents = {"a.safetensors": safetensors_bytes(), **extra}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
        os.utime(tmp_path / name, (0, 2000 if name == "a.safetensors" else 1000))
    found = described(tmp_path)
    files = {file["name"]: file for file in found["files"]}
    faults = [found["fault"], *(f"{name}: {file['fault']}" for name, file in files.items() if "fault" in file)]
    faults += [f"{name} is missing" for name in absent_companions(set(files))]
    assert list(filter(None, faults)) == ([note] if note else [])
    assert {name: file["size"] for name, file in files.items()} == {name: len(data) for name, data in contents.items()}
    assert (max(file["mtime"] for file in files.values()), found["is_dir"]) == (2000, True)


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="needs /proc")
def test_being_written(tmp_path):
    folder, written, read = str(tmp_path), str(tmp_path / "ab"), str(tmp_path / "a")
    Path(read).touch()
    with open(written, "wb"), open(read, "rb"):
        assert being_written([folder, written, read]) == {folder, written}
    assert being_written([folder, written, read]) == set()
