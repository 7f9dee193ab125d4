"""Whatever is wrong with the files, the recipe works or refuses. It never crashes."""

import contextlib
import re

from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe import parameters
from rankwatch.profiles.caffe_recipe.caffemodel import Weights
from rankwatch.profiles.caffe_recipe.prototxt import parse
from rankwatch.profiles.caffe_recipe.recipe import RECIPE
from rankwatch.profiles.recipe import InputFile
from tests.lab import caffe
from tests.profiles.caffe_recipe.test_fold import CASES, merge, model

FILES = dict(zip(RECIPE.inputs, (caffe.SOLVER, caffe.TRAIN, caffe.INFERENCE, caffe.MODEL_OVERRIDE), strict=True))
PLACES = ("experiment_group_name", "experiment_id", "experiment_dir", "snapshots_dir")
SITE = ("datamatrix_dir", "lmdb_dir", "multiblob_cmd", "eval_cmd", "eval_app")
VALUES = parameters.check(dict.fromkeys(SITE, "x") | {"bb_quarters": "1"}) | dict.fromkeys(PLACES, "x")
ODD = ["0", "-1", "3", "1e999", "9" * 30, "nan", "true", "TRAIN", '""', '"x"', r'"\777"', "[]", "[1, 2]", "{}", "[{}]"]
edits = st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD) | st.integers(0, 999)), min_size=1, max_size=3)


def with_other_words(text, changes):
    """Most of these still parse, so they get further than random bytes do. A number stands for a word of the text."""
    parts = re.split(r'("[^"]*"|[\w.]+)', text)
    words = parts[1::2]
    for at, word in changes:
        parts[1 + 2 * (at % len(words))] = word if isinstance(word, str) else words[word % len(words)]
    return "".join(parts).encode()


@given(st.sampled_from(list(FILES)), edits)
def test_setting_up_writes_files_that_can_be_read_again(damaged, changes):
    copies = {name: InputFile(text.encode(), name) for name, text in FILES.items()}
    copies[damaged] = InputFile(with_other_words(FILES[damaged], changes), damaged)
    made = {}
    with contextlib.suppress(InputError):
        made = RECIPE.set_up(VALUES, copies, parameters.STAGES, ()).files
    for name, data in made.items():
        parse(data, name)


def check_folding(net, weights):
    try:
        merged = merge(net, weights)
    except InputError:
        return None
    parse(merged.net, "merged")
    Weights(merged.weights, "merged")
    return merged


@given(st.sampled_from(list(CASES)), edits)
def test_folding_a_damaged_net(case, changes):
    net, weights = model(CASES[case][0])
    check_folding(with_other_words(net.decode(), changes), weights)


@given(st.sampled_from(list(CASES)), st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=3))
def test_folding_a_damaged_snapshot(case, changes):
    net, weights = model(CASES[case][0])
    damaged = bytearray(weights)
    for at, byte in changes:
        damaged[at % len(damaged)] = byte
    if merged := check_folding(net, bytes(damaged)):
        assert "n" in merged.folded | merged.left
