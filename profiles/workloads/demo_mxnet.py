"""The demo's training program for MXNet: a small network that learns, then overfits, with a parameter server."""

import argparse
import logging
import os
import time
from typing import TYPE_CHECKING, Dict, Optional, Tuple

import demo_common as demo

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MXNET_CPU_WORKER_NTHREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402

vars(np)["bool"] = bool  # MXNet 1.9 uses this name, which NumPy 1.24 removed

# A scheduler or a server takes over here, and never returns.
import mxnet as mx  # noqa: E402

EPOCH_STEPS = demo.SNAPSHOT_EVERY
TEST_SAMPLES = 1024
if TYPE_CHECKING:
    Samples = Tuple[np.typing.NDArray[np.float32], np.typing.NDArray[np.intp]]  # inputs and labels


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load-epoch", type=int, default=0, help="resume from this snapshot")
    args = demo.parse_arguments(parser)
    if args.load_epoch and not args.snapshot_dir:
        parser.error("--load-epoch needs --snapshot-dir")
    return args


def make_data() -> Tuple["Samples", "Samples"]:
    random = np.random.RandomState(1)
    inputs = random.randn(demo.TRAIN_SAMPLES + TEST_SAMPLES, demo.FEATURES).astype("float32")
    labels = inputs.dot(random.randn(demo.FEATURES, demo.CLASSES)).argmax(1)
    wrong = random.rand(len(labels)) < demo.WRONG_LABELS
    labels[wrong] = random.randint(demo.CLASSES, size=wrong.sum())
    cut = demo.TRAIN_SAMPLES
    return (inputs[:cut], labels[:cut]), (inputs[cut:], labels[cut:])


class Batches(mx.io.DataIter):  # type: ignore[misc]
    def __init__(self, data: "Samples", args: argparse.Namespace) -> None:
        super().__init__(demo.BATCH)
        self.provide_data = [mx.io.DataDesc("data", (demo.BATCH, demo.FEATURES))]
        self.provide_label = [mx.io.DataDesc("softmax_label", (demo.BATCH,))]
        self.data, self.args = data, args
        self.step = args.load_epoch * EPOCH_STEPS
        self.reset()

    def reset(self) -> None:
        self.last_step = self.step + EPOCH_STEPS

    def next(self) -> mx.io.DataBatch:
        if self.step == self.last_step:
            raise StopIteration
        self.step += 1
        chosen = demo.load_batch(self.step, self.args)
        return mx.io.DataBatch([mx.nd.array(self.data[0][chosen])], [mx.nd.array(self.data[1][chosen])])


class PacedModule(mx.mod.Module):  # type: ignore[misc]
    pace = 0.0

    def forward(self, data_batch: mx.io.DataBatch, is_train: Optional[bool] = None) -> None:
        super().forward(data_batch, is_train)
        if is_train:
            time.sleep(self.pace * demo.FORWARD)

    def backward(self, out_grads: object = None) -> None:
        super().backward(out_grads)
        time.sleep(self.pace * demo.BACKWARD)


def make_network() -> mx.sym.Symbol:
    hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=demo.HIDDEN, name="fc1"))
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=demo.CLASSES, name="fc2"), name="softmax")


def resume(network: mx.sym.Symbol, kv: mx.kv.KVStore, prefix: str, epoch: int) -> Dict[str, mx.nd.NDArray]:
    """The saved weights. Only rank 0 needs the file: the others add zeros to its push, and all pull the sum."""
    shapes = dict(zip(network.list_arguments(), network.infer_shape(data=(demo.BATCH, demo.FEATURES))[0]))
    weights = {name: mx.nd.zeros(shape) for name, shape in shapes.items() if name.startswith("fc")}
    saved = mx.model.load_checkpoint(prefix, epoch)[1] if demo.RANK == 0 else weights
    for name in sorted(weights):
        kv.init("saved_" + name, weights[name])
        kv.push("saved_" + name, saved[name])
        kv.pull("saved_" + name, out=weights[name])
    mx.nd.waitall()
    return weights


def main() -> None:
    args = parse_arguments()
    kv = mx.kv.create("dist_sync" if "DMLC_ROLE" in os.environ else "local")
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)-15s Node[{kv.rank}] %(message)s")
    mx.random.seed(1)
    train, test = make_data()
    network = make_network()
    prefix = os.path.join(args.snapshot_dir or "", "model")
    save = None
    if args.snapshot_dir and demo.RANK == 0:
        os.makedirs(args.snapshot_dir, exist_ok=True)
        save = mx.callback.do_checkpoint(prefix)
    module = PacedModule(network)
    module.pace = args.pace
    module.fit(
        Batches(train, args),
        eval_data=mx.io.NDArrayIter(test[0], test[1], demo.BATCH),
        eval_metric=["accuracy", "ce"],
        kvstore=kv,
        optimizer_params={"learning_rate": demo.LEARNING_RATE, "momentum": demo.MOMENTUM},
        initializer=mx.init.Xavier(),
        arg_params=resume(network, kv, prefix, args.load_epoch) if args.load_epoch else None,
        begin_epoch=args.load_epoch,
        num_epoch=demo.STEPS // EPOCH_STEPS,
        batch_end_callback=mx.callback.Speedometer(demo.BATCH, min(EPOCH_STEPS // 2, args.log_every)),
        epoch_end_callback=save,
    )


if __name__ == "__main__":
    main()
