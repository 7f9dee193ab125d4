"""Folding, against OpenCV and against Caffe itself. The snapshots are encoded here, not by the code under test."""

import struct
from pathlib import Path

import numpy as np
import pytest

from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe import rewrite
from rankwatch.profiles.caffe_recipe.fold import fold
from rankwatch.profiles.caffe_recipe.prototxt import parse
from tests.lab import caffe

RECORDED = Path(__file__).parents[4] / "shared/data/recorded/caffe"
RANDOM = np.random.default_rng(0)
DATA = RANDOM.normal(size=(2, 4, 5, 5)).astype("f4")
INPUT = 'layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 2 dim: 4 dim: 5 dim: 5 } } }\n'


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def chunk(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def layer(kind, name, bottom, top, settings="", arrays=()):
    """A layer's text, and its part of a snapshot."""
    blobs = (chunk(5, a.astype("<f4").tobytes()) + chunk(7, chunk(1, b"".join(map(varint, a.shape)))) for a in arrays)
    stored = chunk(1, name.encode()) + b"".join(chunk(7, blob) for blob in blobs) + chunk(2, kind.encode())
    bottoms = " ".join(f'bottom: "{each}"' for each in bottom.split())
    return f'layer {{ name: "{name}" type: "{kind}" {bottoms} top: "{top}" {settings} }}\n', chunk(100, stored)


def normal(*shape):
    return RANDOM.normal(size=shape) / 4


def conv(name="c", bottom="data", top="x", bias=True, group=1, extra=""):
    settings = f"convolution_param {{ num_output: 4 kernel_size: 1 group: {group} bias_term: {str(bias).lower()} }}"
    return layer(
        "Convolution", name, bottom, top, settings + extra, [normal(4, 4 // group, 1, 1), normal(4)][: 1 + bias]
    )


def dense(settings="", shape=(4, 100), bias=True):
    settings = f"inner_product_param {{ num_output: 4 bias_term: {str(bias).lower()} {settings} }}"
    return layer("InnerProduct", "c", "data", "x", settings, [normal(*shape), normal(4)][: 1 + bias])


def norm(name="n", bottom="x", top="x", settings="", count=37.5, extra=""):
    arrays = [normal(4) * count, RANDOM.uniform(0.2, 2, 4) * count, np.array([count])]
    return layer("BatchNorm", name, bottom, top, f"batch_norm_param {{ {settings} }} {extra}", arrays)


def scale(bottom="x", top="x", bias=True, settings="", shape=(4,)):
    settings = f"scale_param {{ bias_term: {str(bias).lower()} {settings} }}"
    return layer("Scale", "s", bottom, top, settings, [normal(*shape), normal(*shape)][: 1 + bias])


def add(bottoms):
    return layer("Eltwise", "sum", bottoms, "sum")


SHARED = 'param { name: "w" }'
# Name: (layers, those that fold, those left with a part of the reason)
CASES = {
    "in place": ([conv(), norm(), scale()], "ns", {}),
    "new tops": ([conv(), norm(top="y"), scale("y", "z"), layer("TanH", "t", "z", "t")], "ns", {}),
    "no bias": ([conv(bias=False), norm(), scale(bias=False)], "ns", {}),
    "no scale": ([conv(), norm(top="y")], "n", {}),
    "eps": ([conv(), norm(settings="eps: 0.5")], "n", {}),
    "never trained": ([conv(), norm(count=0, settings="eps: 0.1")], "n", {}),
    "groups": ([conv(group=2), norm(), scale()], "ns", {}),
    "depthwise": ([conv(group=4, bias=False), norm(), scale()], "ns", {}),
    "inner product": ([dense(bias=False), norm(), scale()], "ns", {}),
    "transposed": ([dense("transpose: true", (100, 4)), norm(), scale()], "ns", {}),
    "twice": ([conv(), norm(), scale(), norm("m", top="y")], "nsm", {}),
    "two readers after": ([conv(), norm(), scale(), conv("d", "x", "y"), add("x y")], "ns", {}),
    "two readers before": ([conv(), norm(top="y"), add("x y")], "", {"n": "also read by sum"}),
    "read, then in place": ([conv(), conv("d", "x", "y"), norm(), add("x y")], "", {"n": "also read by d"}),
    "two readers between": ([conv(), norm(), scale(top="y"), add("x y")], "n", {"s": "also read by sum"}),
    "after relu": ([conv(), layer("ReLU", "r", "x", "x"), norm()], "", {"n": "follows the ReLU layer r"}),
    "on the input": ([norm(bottom="data")], "", {"n": "follows the Input layer"}),
    "other scale axis": ([conv(), norm(), scale(settings="axis: 2", shape=(5,))], "n", {"s": "by channel"}),
    "other dense axis": ([dense("axis: 2", (4, 25)), norm()], "", {"n": "channel axis"}),
    "batch statistics": ([conv(), norm(settings="use_global_stats: false")], "", {"n": "own statistics"}),
    "shared weights": (
        [conv(bias=False, extra=SHARED), norm(), conv("d", "data", "y", bias=False, extra=SHARED), add("x y")],
        "",
        {"n": "c shares its weights"},
    ),
    "phases": (
        [conv(), norm("t", extra="include { phase: TRAIN }"), norm(extra="include { phase: TEST }")],
        "n",
        {"t": "only in training"},
    ),
}
# OpenCV reads these differently from Caffe, or not at all.
CAFFE_ONLY = {"transposed", "other dense axis", "batch statistics", "phases"}


def model(layers):
    return (INPUT + "".join(text for text, _ in layers)).encode(), b"".join(stored for _, stored in layers)


def merge(net, weights):
    return fold(parse(net, "net"), weights, "snapshot")


def opencv(net, weights, data=DATA):
    cv2 = pytest.importorskip("cv2")
    loaded = cv2.dnn.readNetFromCaffe(np.frombuffer(net, "u1"), np.frombuffer(weights, "u1"))
    loaded.enableFusion(False)
    loaded.setInput(data)
    return loaded.forward()


@pytest.mark.parametrize("name", CASES)
def test_what_folds_and_what_is_left(name):
    layers, folded, left = CASES[name]
    merged = merge(*model(layers))
    assert merged.folded == dict.fromkeys(folded, "c")
    assert merged.left.keys() == left.keys()
    assert all(left[each] in reason for each, reason in merged.left.items())
    remaining = {block.text("name") for block in parse(merged.net, "merged").root.blocks("layer")}
    assert remaining >= left.keys()
    assert not remaining & set(folded)


@pytest.mark.parametrize("name", [name for name in CASES if name not in CAFFE_ONLY])
def test_same_outputs_in_opencv(name):
    original = model(CASES[name][0])
    merged = merge(*original)
    np.testing.assert_allclose(opencv(merged.net, merged.weights), opencv(*original), atol=1e-4)


@pytest.mark.slow
@caffe.needs_caffe
def test_same_outputs_in_caffe(tmp_path):
    paths = []
    cases = {name: case[0] for name, case in CASES.items() if name != "read, then in place"}  # Caffe refuses that net
    for layers in cases.values():
        merged = merge(*model(layers))
        for net, weights in (model(layers), (merged.net, merged.weights)):
            paths.append((tmp_path / f"{len(paths)}.pbtxt", tmp_path / f"{len(paths)}.caffemodel"))
            paths[-1][0].write_bytes(net)
            paths[-1][1].write_bytes(weights)
    outputs = caffe.forward(paths, DATA)
    for name, before, after in zip(cases, outputs[::2], outputs[1::2], strict=True):
        assert before.keys() == after.keys() != set(), name
        for blob in before:
            np.testing.assert_allclose(after[blob], before[blob], atol=1e-4, equal_nan=False, err_msg=name)


@pytest.mark.slow
@caffe.needs_caffe
def test_a_net_that_caffe_trained_from_rewritten_files(tmp_path):
    caffe.write_project(tmp_path)
    folder = tmp_path / 'an "odd" é name'
    folder.mkdir()
    solver, train = parse(caffe.SOLVER.encode("utf-16"), "solver"), parse(caffe.TRAIN.encode("utf-8-sig"), "train")
    rewrite.point_solver(solver, str(folder / "train.pbtxt"), str(folder))
    rewrite.move_data(train, str(folder), stock_layers=True)
    (folder / "solver.pbtxt").write_bytes(solver.for_caffe())
    (folder / "train.pbtxt").write_bytes(train.for_caffe())
    caffe.run(caffe.PYTHON, tmp_path / "make_data.py", "--input_dir", tmp_path, "--output_dir", folder)
    log = caffe.run(caffe.CAFFE, "train", "--solver", folder / "solver.pbtxt")
    assert float(log.rpartition("accuracy = ")[2].split()[0]) > 0.9

    snapshot = folder / "_iter_120.caffemodel"
    merged = merge(caffe.INFERENCE.encode(), snapshot.read_bytes())
    assert b"BatchNorm" not in merged.net + merged.weights
    (folder / "merged.pbtxt").write_bytes(merged.net)
    (folder / "merged.caffemodel").write_bytes(merged.weights)
    models = [(tmp_path / "inference.prototxt", snapshot), (folder / "merged.pbtxt", folder / "merged.caffemodel")]
    before, after = caffe.forward(models, RANDOM.random(caffe.INPUT_SHAPE))
    np.testing.assert_allclose(after[caffe.OUTPUT], before[caffe.OUTPUT], atol=1e-4, equal_nan=False)


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded Caffe model is not here")
def test_a_recorded_model_gives_the_recorded_output():
    merged = merge(
        (RECORDED / "deploy.prototxt").read_bytes(), (RECORDED / "testloss/_iter_500.caffemodel").read_bytes()
    )
    reference = np.load(RECORDED / "reference_io.npz")
    assert len(merged.folded) == 4
    np.testing.assert_allclose(opencv(merged.net, merged.weights, reference["x"]), reference["y"], atol=1e-4)


def test_comments_and_unknown_fields_survive():
    net, weights = model([conv(extra="[site.ext] { a: 1 }"), ("# about n\n", b""), norm()])
    unknown = chunk(4000, b"the site's") + varint(4001 << 3 | 5) + struct.pack("<f", 2)
    merged = merge(net, weights + unknown)
    assert b"[site.ext] { a: 1 }" in merged.net
    assert b"# about n\n" in merged.net
    assert merged.weights.endswith(unknown)


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        ([conv()], "no weights for it"),
        ([norm()], "no weights that fit c"),
        ([conv(bias=False), norm()], "no weights that fit c"),
        ([conv(), layer("BatchNorm", "n", "x", "x", "", [normal(4)] * 5)], "stock BatchNorm"),
        ([conv(), norm(count=float("nan"))], "not be finite"),
    ],
)
def test_weights_that_do_not_fit_are_left(stored, reason):
    net, weights = model([conv(), norm()])[0], model(stored)[1]
    merged = merge(net, weights)
    assert reason in merged.left["n"]
    assert (merged.net, merged.weights) == (net, weights)


def test_unusable_snapshots_are_refused():
    net, weights = model([conv(), norm()])
    for data, message in ((b"\x89HDF\r\n\x1a\n...", "HDF5.*BINARYPROTO"), (weights[:-3], "cut off"), (b"", "cut off")):
        with pytest.raises(InputError, match=message):
            merge(net, data)
