import pytest

from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe import balance, commands, parameters, rewrite
from rankwatch.profiles.caffe_recipe.layers import data_files
from rankwatch.profiles.caffe_recipe.prototxt import parse
from tests.lab import caffe

TRAIN = """\
layer { type: "MultiBlobLmdbData" multi_blob_lmdb_data_param { filename: "/old/train_Left.lmdb" batch_size: 1 } }
layer { type: "MultiBlobLmdbData" multi_blob_lmdb_data_param { filename: "train_U_turn.v2.lmdb/" [site.x] { y: 1 } } }
layer { type: "MultiBlobLmdbData" multi_blob_lmdb_data_param { filename: "test_Left.lmdb" batch_size: 3 } }
layers { type: DATA data_param { source: "/old/test_all" batch_size: 4 } } # stock
layer { name: "fc_output_s_buckets_2" type: "InnerProduct" inner_product_param { num_output: 5 } }
layers { name: "fc_output_s_buckets" type: INNER_PRODUCT inner_product_param { num_output: 5 } }
layer { name: "fc_output_s_buckets_relu" type: "ReLU" }
layer { name: "fc" type: "InnerProduct" inner_product_param { num_output: 6 } }
"""


def read(text):
    return parse(text.encode(), "the.pbtxt")


def test_solver():
    solver = read('train_net: "a" # mine\nsnapshot_prefix: "x"\nsite_field: 3\n')
    for _ in range(2):
        rewrite.point_solver(solver, '/m/"a b"/train.pbtxt', "/m/snapshots")
    assert str(solver.root) == (
        '# train_net: "a"\n # mine\nsnapshot_prefix: "/m/snapshots/"\nsite_field: 3\nnet: "/m/\\"a b\\"/train.pbtxt"\n'
    )


@pytest.mark.parametrize(("stock_layers", "stock"), [(False, "/old/test_all"), (True, "/new/test_all")])
def test_data_moves(stock_layers, stock):
    train = read(TRAIN)
    rewrite.move_data(train, "/new", stock_layers=stock_layers)
    paths = [file.path.text() for file in data_files(train)]
    assert paths == ["/new/train_Left.lmdb", "/new/train_U_turn.v2.lmdb", "/new/test_Left.lmdb", stock]


def test_buckets_change_nothing_else():
    train = read(TRAIN)
    rewrite.set_buckets(train, 12)
    assert str(train.root) == TRAIN.replace("num_output: 5", "num_output: 12")


@pytest.mark.parametrize(
    ("left", "turn", "test_too", "sizes"),
    [
        ("0.29", "0.71", False, [29, 71, 3, 4]),  # floating point gives 28
        ("1", "2", True, [33, 66, 33, 4]),
        ("0", "1e3", False, [1, 100, 3, 4]),
    ],
)
def test_balance(left, turn, test_too, sizes):
    train = read(TRAIN)
    assert balance.classes(train) == ["left", "u_turn"]
    balance.balance_batches(train, {"Left": left, "u-turn": turn}, 100, test_too=test_too)
    assert [file.settings.integer("batch_size", 0) for file in data_files(train)] == sizes


def test_no_weights_no_change():
    train = read(TRAIN)
    assert balance.balance_batches(train, {}, 100, test_too=True) == {}
    assert str(train.root) == TRAIN


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"left": "1"}, "Add --bb_u_turn"),
        ({"lfet": "1"}, "Did you mean left"),
        ({"left": "0", "u_turn": "0.0"}, "Every --bb_ weight is 0"),
        *(({"left": bad, "u_turn": "1"}, "0 or more") for bad in ("-1", "nan", "", "1e999999999")),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        balance.balance_batches(read(TRAIN), weights, 100, test_too=False)


@pytest.mark.parametrize(
    ("net", "size"),
    [
        (caffe.INFERENCE, 8),
        ("input_dim: 1 input_dim: 3 input_dim: 9 input_dim: 9", 3),
        ("input_shape { dim: 1 dim: 1 }", 1),
    ],
    ids=["layer", "input_dim", "ones"],
)
def test_input_size(net, size):
    assert rewrite.input_size(read(net)) == size


def test_ml_model():
    override = read("model {\n" + caffe.MODEL_OVERRIDE + '}\nother { model_file: "kept" }')
    rewrite.point_ml_model(override, read(caffe.INFERENCE), "/m/merged.pbtxt", "/m/merged.caffemodel")
    text = str(override.root)
    assert '{\n          model_file: "/m/merged.pbtxt"\n          params_file: "/m/merged.caffemodel"\n  ' in text
    assert text.endswith('  }\n  input_size: 8\n}\n}\nother { model_file: "kept" }')


@pytest.mark.parametrize("block", ["InferenceInterfaceFormat", "WrapperWithFallbackOptions", "CaffeWrapperOptions"])
def test_a_missing_extension_is_an_error(block):
    override = read(caffe.MODEL_OVERRIDE.replace(block, "Not" + block))
    with pytest.raises(InputError, match=rf"the.pbtxt, line \d.*no block \[\*.{block}.ext\]"):
        rewrite.point_ml_model(override, read(caffe.INFERENCE), "a", "b")


def test_the_stages_commands():
    places = {"experiment_group_name": "g", "experiment_id": "b10", "experiment_dir": "/e"}
    convert = {"multiblob_cmd": "conv -v", "datamatrix_dir": "in put", "lmdb_dir": "/l", "subsample_pct": "0"}
    values = places | parameters.check(convert | {"eval_cmd": "ev", "eval_app": "a", "eval_dataset": "d"})
    assert "|".join(commands.multiblob(values)) == (
        "conv|-v|--input_dir|in put|--output_dir|/l/g/b10|--alsologtostderr|--subsample_pct|0"
        "|--num_junction_pose_s_buckets|10"
    )
    assert commands.train(values, has_gpu=False) == ["caffe", "train", "--solver", "/e/solver.pbtxt"]
    assert commands.train(values | {"gpu": "0,2"}, has_gpu=False)[4:] == ["--gpu", "0,2"]
    assert " ".join(commands.evaluate(values)) == (
        "ev --description g_b10 --max_samples 1000 --mapreduce_num_workers 5 --pipedream "
        "--model_override_fn /e/ml_model.pbtxt --app a --dataset d"
    )


def test_a_dimension_too_large_to_print_is_refused():
    with pytest.raises(InputError, match="too large a number"):
        rewrite.input_size(read("input_dim: 0x" + "F" * 4000))
