import argparse
import subprocess
from pathlib import Path

import pytest

from rankwatch.errors import InputError
from rankwatch.profiles import benchmarks
from rankwatch.profiles.benchmarks import Network, bandwidth_settings, parse_networks, sparse_settings
from rankwatch.profiles.workloads import bench_flags
from rankwatch.profiles.workloads.bench_names import built_in
from tests.lab.pythons import python36


def test_the_examples_spellings():
    names = ["resnet", "resnet-152", "resnet-v1", "resnet-v1-18", "vgg", "Inception-V3", "mobilenetv2", "resnet-51"]
    meant = ["resnet50_v2", "resnet152_v2", "resnet50_v1", "resnet18_v1", "vgg16", "inceptionv3", "mobilenetv2_1.0"]
    assert [built_in(name) for name in names] == [*meant, None]


def test_networks_from_a_command_or_one_field():
    wanted = [Network("alexnet", 512, 224), Network("googlenet", 2, 8)]
    assert parse_networks(["alexnet:512:224", "googlenet:2:8"], ["googlenet"]) == wanted
    assert parse_networks([" alexnet:512:224, googlenet:2:8"], ["googlenet"]) == wanted


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("alexnet:512", "NAME:BATCH:SIZE"),
        ("mlp:0:28", "NAME:BATCH:SIZE"),
        ("googlenet:1:224", "symbols/NAME.py"),
        ("inception-v3:1:224", "299 or more"),
        ("mlp:1:8 MLP:2:8", "twice"),
        ("", "No network"),
    ],
)
def test_wrong_networks(words, cause):
    with pytest.raises(InputError, match=cause):
        parse_networks([words])


@pytest.mark.parametrize(
    ("check", "values", "cause"),
    [
        (bandwidth_settings, {"gc_type": "2bit", "kv_store": "local"}, "cannot compress"),
        (bandwidth_settings, {"num_layers": "7"}, "with 7 layers"),
        (bandwidth_settings, {"gpus": "0,0"}, "--gpus cannot be '0,0'"),
        (bandwidth_settings, {"image_shape": "3,224"}, "channels,height,width"),
        (bandwidth_settings, {"disp_batches": "6"}, "nothing would be reported"),
        (bandwidth_settings, {"kv_store": "dist"}, "one of local"),
        (sparse_settings, {"measure_only": "io", "kvstore": "local"}, "no kvstore"),
        (sparse_settings, {"measure_only": "communication", "kvstore": "dist_sync"}, "dist_async"),
        (sparse_settings, {"omit_row_sparse_push": True}, "needs --measure-only"),
        (sparse_settings, {"batch_size": "-1"}, "whole number"),
    ],
)
def test_wrong_settings(check, values, cause):
    with pytest.raises(InputError, match=cause):
        check(values)


def test_a_choice_is_read_in_any_case():
    assert benchmarks.read_settings([bench_flags.DEVICE], {"device": " CPU"}).device == "cpu"
    with pytest.raises(InputError, match="one of auto, gpu, cpu"):
        benchmarks.read_settings([bench_flags.DEVICE], {"device": "tpu"})


def test_settings_reach_the_node_unchanged():
    typed = {"dataset": "-my rows", "kvstore": "dist_async", "measure_only": "communication"}
    settings = sparse_settings(typed | {"omit_row_sparse_push": "1", "enable_logging_for": "1, 2"})
    parser = argparse.ArgumentParser()
    bench_flags.add_flags(parser, bench_flags.SPARSE)
    assert sparse_settings(vars(parser.parse_args(bench_flags.as_arguments(bench_flags.SPARSE, settings)))) == settings
    assert (settings.enable_logging_for, settings.batch_size, settings.num_batch) == ((1, 2), 512, None)
    assert bench_flags.as_arguments(bench_flags.BANDWIDTH, bandwidth_settings({"optimizer": "None"})) == []


def test_a_breakdown_gives_each_mode_its_store():
    runs = benchmarks.breakdown_settings(sparse_settings({"kvstore": "dist_sync", "batch_size": 8}))
    assert {name: (run.kvstore, benchmarks.profile_for(run.kvstore), run.batch_size) for name, run in runs.items()} == {
        "io": (None, "plain", 8),
        "compute": (None, "plain", 8),
        "communication": ("dist_async", "mxnet", 8),
        "whole": ("dist_sync", "mxnet", 8),
    }


def test_the_programs_suit_python_36():
    if not (python := python36()):
        pytest.skip("needs Python 3.6")
    script = """
import glob, io, bench_datasets, bench_flags, bench_libsvm
for path in glob.glob("bench_*.py"):
    compile(open(path).read(), path, "exec")
bench_flags.check_bandwidth(bench_flags.read_flags(bench_flags.BANDWIDTH, {}), [])
print(bench_libsvm.write_part(bench_datasets.synthetic_lines(), "", io.BytesIO(), 0, 2, 512, 4).batches)
"""
    assert subprocess.check_output([python, "-B", "-c", script], cwd=Path(bench_flags.__file__).parent) == b"16\n"
