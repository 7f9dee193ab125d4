"""Train a small classifier with MXNet's parameter server. Nothing here knows of rankwatch."""

import argparse
import logging
import os

import numpy as np

np.bool = bool  # MXNet 1.9 needs this name, which NumPy 1.24 removed.
import mxnet as mx  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--load-epoch", type=int, default=0)  # The mxnet profile adds this on a restart.
args = parser.parse_args()
logging.basicConfig(level=logging.INFO)
store = mx.kv.create("dist_sync")


def batches(seed, count):
    points = np.random.RandomState(seed).randn(count, 8).astype("float32")
    return mx.io.NDArrayIter(points, points[:, :4].argmax(axis=1), batch_size=64)


hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=32))
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=4), name="softmax")
os.makedirs("snapshots", exist_ok=True)
weights = mx.model.load_checkpoint("snapshots/model", args.load_epoch)[1] if args.load_epoch else None
mx.mod.Module(net).fit(
    batches(store.rank + 1, 4096),
    eval_data=batches(0, 1024),
    kvstore=store,
    optimizer_params={"learning_rate": 0.2},
    arg_params=weights,
    begin_epoch=args.load_epoch,
    num_epoch=args.epochs,
    batch_end_callback=mx.callback.Speedometer(64, 20),
    epoch_end_callback=mx.callback.do_checkpoint("snapshots/model") if store.rank == 0 else None,
)
