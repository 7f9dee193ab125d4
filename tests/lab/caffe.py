"""Real Caffe for the tests, and a tiny BatchNorm net that it trains in seconds. `.ci/install-caffe` installs it."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankwatch-ci/caffe/bin"
CAFFE = shutil.which("caffe", path=_INSTALLED) or shutil.which("caffe")
# The interpreter beside the program is the one that has pycaffe.
PYTHON = CAFFE and shutil.which("python", path=Path(CAFFE).parent)

needs_caffe = pytest.mark.skipif(not (CAFFE and PYTHON), reason="Caffe is not installed: run .ci/install-caffe")

CLASSES = 4
INPUT_SHAPE = (1, 1, 8, 8)
OUTPUT = "fc_output_s_buckets"

_BODY = f"""\
layer {{
  name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param {{ num_output: 6 kernel_size: 3 bias_term: false weight_filler {{ type: "msra" }} }}
}}
layer {{ name: "conv_norm" type: "BatchNorm" bottom: "conv" top: "conv" }}
layer {{ name: "conv_scale" type: "Scale" bottom: "conv" top: "conv" scale_param {{ bias_term: true }} }}
layer {{ name: "conv_relu" type: "ReLU" bottom: "conv" top: "conv" }}
layer {{
  name: "hidden" type: "InnerProduct" bottom: "conv" top: "hidden"
  inner_product_param {{ num_output: 12 weight_filler {{ type: "msra" }} }}
}}
layer {{ name: "hidden_norm" type: "BatchNorm" bottom: "hidden" top: "normed" batch_norm_param {{ eps: 0.001 }} }}
layer {{ name: "hidden_relu" type: "ReLU" bottom: "normed" top: "normed" }}
layer {{
  name: "{OUTPUT}" type: "InnerProduct" bottom: "normed" top: "{OUTPUT}"
  inner_product_param {{ num_output: {CLASSES} weight_filler {{ type: "msra" }} }}
}}
"""

TRAIN = f"""\
# Which quarter of the picture is bright?
layer {{
  name: "data" type: "Data" top: "data" top: "label" include {{ phase: TRAIN }}
  transform_param {{ scale: 0.004 }}
  data_param {{ source: "train_quarters.lmdb" backend: LMDB batch_size: 16 }}
}}
layer {{
  name: "data" type: "Data" top: "data" top: "label" include {{ phase: TEST }}
  transform_param {{ scale: 0.004 }}
  data_param {{ source: "test_quarters.lmdb" backend: LMDB batch_size: 16 }}
}}
{_BODY}\
layer {{ name: "right" type: "Accuracy" bottom: "{OUTPUT}" bottom: "label" top: "accuracy" include {{ phase: TEST }} }}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "{OUTPUT}" bottom: "label" top: "loss" }}
"""

INFERENCE = f"""\
layer {{ name: "data" type: "Input" top: "data" input_param {{ shape {{ dim: {list(INPUT_SHAPE)} }} }} }}
{_BODY}"""

SOLVER = """\
net: "train.prototxt"
solver_mode: CPU
random_seed: 7
base_lr: 0.02
lr_policy: "fixed"
momentum: 0.8
max_iter: 120
display: 20
test_interval: 40
test_iter: 4
test_compute_loss: true
snapshot: 40
snapshot_prefix: "quarters"
"""

MODEL_OVERRIDE = """\
[lab.InferenceInterfaceFormat.ext] {
  inference_options {
    [lab.WrapperWithFallbackOptions.ext] {
      cpu_options {
        [lab.CaffeWrapperOptions.ext] {
        }
      }
    }
  }
}
"""

# Runs under PYTHON. It takes the arguments of a site's converter, so it can stand as the multiblob stage.
MAKE_DATA = """\
import argparse, os, shutil, subprocess, sys, tempfile
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", required=True)
output_dir = parser.parse_known_args()[0].output_dir
convert = os.path.join(os.path.dirname(sys.executable), "convert_imageset")
random = np.random.RandomState(0)
for name, count in (("train", 256), ("test", 64)):
    with tempfile.TemporaryDirectory() as pictures:
        with open(os.path.join(pictures, "list"), "w") as listing:
            for index in range(count):
                label = index % 4
                picture = random.randint(0, 150, (8, 8)).astype("uint8")
                picture[label // 2 * 4 :, label % 2 * 4 :][:4, :4] += 60
                with open(os.path.join(pictures, "%d.pgm" % index), "wb") as file:
                    file.write(b"P5 8 8 255\\n" + picture.tobytes())
                print("%d.pgm" % index, label, file=listing)
        lmdb = os.path.join(output_dir, name + "_quarters.lmdb")
        shutil.rmtree(lmdb, ignore_errors=True)
        subprocess.check_call([convert, "--gray", pictures + "/", listing.name, lmdb])
"""

_FORWARD = """\
import sys
import caffe, numpy as np

data = np.load(sys.argv[1])
for net, weights in zip(sys.argv[2::2], sys.argv[3::2]):
    np.savez(net + ".npz", **caffe.Net(net, caffe.TEST, weights=weights).forward(data=data))
"""


def write_project(folder: Path) -> None:
    """Write the tiny net's files. `PYTHON make_data.py --output_dir DIR` then makes its LMDBs."""
    files = {
        "solver.prototxt": SOLVER,
        "train.prototxt": TRAIN,
        "inference.prototxt": INFERENCE,
        "override.pbtxt": MODEL_OVERRIDE,
        "make_data.py": MAKE_DATA,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def run(*command, cwd=None) -> str:
    """Run a program to its end, and return what it printed."""
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=200)
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout


def forward(models: list[tuple[Path, Path]], data: np.ndarray) -> list[dict[str, np.ndarray]]:
    """What Caffe itself computes from `data` for each (net, weights): its output blobs, by name."""
    stored = models[0][0].with_name("input.npy")
    np.save(stored, data)
    run(PYTHON, "-c", _FORWARD, stored, *(path for model in models for path in model))
    return [dict(np.load(f"{net}.npz")) for net, _ in models]
