"""What `scale --out` may move."""

import os
import shutil

import pytest

from rankwatch.errors import InputError
from rankwatch.workflows.sweeps.planning import plan_scale
from rankwatch.workflows.sweeps.results import create_sweep, write_results
from rankwatch.workflows.sweeps.status import SweepReader
from rankwatch.workflows.sweeps.store import all_sweeps

MXNET = {
    "benchmark.log": "2017-03-01 10:00:00,123 INFO:benchmark killing old remote processes\n",
    "alexnet_1_log": "",
    "alexnet_1_workers": "n1\n",
}
FINISHED = {"alexnet.csv": "num_gpus,img_processed_per_sec\r\n1,400\r\n", "speedup.svg": "<svg/>"}


@pytest.fixture
def out(tmp_path, home):
    return tmp_path / "out"


def start(out):
    return create_sweep(plan_scale({"command": ["true"]}, [], {"out": str(out)}))


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def age(folder):
    for path in folder.iterdir():
        os.utime(path, (1, 1))


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": ""},
        {"checkpoint-120/model.pt": ""},
        {"job_1_log": ""},
        {"benchmark.log": "my own notes"},
        MXNET | FINISHED | {"notes.txt": ""},
        MXNET | FINISHED | {"data.csv": "a,b"},
        MXNET | FINISHED | {"resnet_1_log/kept": ""},
    ],
)
def test_a_folder_with_other_files_is_refused(out, files):
    fill(out, files)
    age(out)
    with pytest.raises(InputError, match="new or empty folder"):
        start(out)
    assert all((out / name).exists() for name in files) and not all_sweeps()


def test_a_sweeps_folder_is_refused_once_a_job_saves_there(out):
    start(out)
    fill(out, {"step-1.ckpt": ""})
    with pytest.raises(InputError, match=r"holds step-1\.ckpt"):
        start(out)


def test_an_empty_folder_is_used_as_it_is(out):
    out.mkdir()
    before = out.stat()
    assert start(out)[1] == [] and os.path.samestat(before, out.stat())


def test_the_folder_of_mxnets_script_is_moved_once_that_has_finished(out):
    fill(out, MXNET)
    with pytest.raises(InputError, match="may still be running"):
        start(out)
    fill(out, FINISHED)
    start(out)
    (aside,) = out.parent.glob("out_*")
    assert set(os.listdir(aside)) == set(MXNET | FINISHED)


def test_a_sweep_from_another_store_is_moved_once_it_is_quiet(out):
    sweep, _ = start(out)
    write_results(sweep, SweepReader(sweep).read())
    shutil.rmtree(sweep.folder)
    with pytest.raises(InputError, match="may still be running"):
        start(out)
    age(out)
    assert "is now" in start(out)[1][0]


def test_a_sweep_whose_folder_was_deleted_never_shares_the_new_one(out):
    first, _ = start(out)
    shutil.rmtree(out)
    with first.lock().waited_for(), pytest.raises(InputError, match="still writing"):
        start(out)
    second, _ = start(out)
    assert second.out == out != first.out
