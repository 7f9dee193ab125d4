"""The demo's training program for MXNet: a small network that learns, then overfits, with a parameter server.

The steps are always the same. Sleeps stretch them to --seconds, so that the demo uses little CPU.
"""

import argparse
import logging
import os
import time
from typing import Any, Dict, Optional, Tuple

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MXNET_CPU_WORKER_NTHREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402

vars(np)["bool"] = bool  # MXNet 1.9 uses this name, which NumPy 1.24 removed

# A scheduler or a server takes over here, and never returns.
import mxnet as mx  # noqa: E402

EPOCHS, EPOCH_STEPS = 16, 20
STEPS = EPOCHS * EPOCH_STEPS
BATCH, FEATURES, HIDDEN, CLASSES, TRAIN_SAMPLES, TEST_SAMPLES = 32, 20, 256, 4, 200, 1024
WRONG_LABELS = 0.2  # learning these by heart is what makes the test loss rise
# Shares of a step's time.
READ, FORWARD, BACKWARD, STRAGGLE = 0.2, 0.3, 0.45, 0.5
RANK = int(os.environ.get("RANK", "0"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="about how long to train")
    parser.add_argument("--snapshot-dir", help="where rank 0 saves snapshots")
    parser.add_argument("--load-epoch", type=int, default=0, help="resume from this snapshot")
    parser.add_argument("--fault", choices=["hang", "crash", "straggler"], help="what goes wrong on rank 1")
    args = parser.parse_args()
    if args.load_epoch and not args.snapshot_dir:
        parser.error("--load-epoch needs --snapshot-dir")
    if os.environ.get("RANKWATCH_ATTEMPT", "1") != "1":
        args.fault = None
    args.pace = args.seconds / STEPS / (1 + STRAGGLE * (args.fault == "straggler"))
    return args


def make_data() -> Tuple[Any, Any]:
    random = np.random.RandomState(1)
    inputs = random.randn(TRAIN_SAMPLES + TEST_SAMPLES, FEATURES).astype("float32")
    labels = inputs.dot(random.randn(FEATURES, CLASSES)).argmax(1)
    wrong = random.rand(len(labels)) < WRONG_LABELS
    labels[wrong] = random.randint(CLASSES, size=wrong.sum())
    return (inputs[:TRAIN_SAMPLES], labels[:TRAIN_SAMPLES]), (inputs[TRAIN_SAMPLES:], labels[TRAIN_SAMPLES:])


def load_batch(data: Any, step: int, args: argparse.Namespace) -> Any:
    fault = args.fault if RANK == 1 and step > EPOCH_STEPS else None  # after the first snapshot
    if step == STEPS // 3:
        if fault == "crash":
            raise OSError(f"cannot read the batch of step {step} (the demo's --fault crash)")
        while fault == "hang":
            time.sleep(3600)
    time.sleep(args.pace * (READ + STRAGGLE * (fault == "straggler")))
    chosen = np.random.RandomState(RANK * STEPS + step).randint(TRAIN_SAMPLES, size=BATCH)
    return mx.io.DataBatch([mx.nd.array(data[0][chosen])], [mx.nd.array(data[1][chosen])])


class Batches(mx.io.DataIter):  # type: ignore[misc]
    def __init__(self, data: Any, args: argparse.Namespace) -> None:
        super().__init__(BATCH)
        self.provide_data = [mx.io.DataDesc("data", (BATCH, FEATURES))]
        self.provide_label = [mx.io.DataDesc("softmax_label", (BATCH,))]
        self.data, self.args = data, args
        self.step = args.load_epoch * EPOCH_STEPS
        self.reset()

    def reset(self) -> None:
        self.last_step = self.step + EPOCH_STEPS

    def next(self) -> Any:
        if self.step == self.last_step:
            raise StopIteration
        self.step += 1
        return load_batch(self.data, self.step, self.args)


class PacedModule(mx.mod.Module):  # type: ignore[misc]
    pace = 0.0

    def forward(self, data_batch: Any, is_train: Optional[bool] = None) -> None:
        super().forward(data_batch, is_train)
        if is_train:
            time.sleep(self.pace * FORWARD)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        time.sleep(self.pace * BACKWARD)


def make_network() -> Any:
    hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=HIDDEN, name="fc1"))
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=CLASSES, name="fc2"), name="softmax")


def resume(network: Any, kv: Any, prefix: str, epoch: int) -> Dict[str, Any]:
    """The saved weights. Only rank 0 needs the file: the others add zeros to its push, and all pull the sum."""
    shapes = dict(zip(network.list_arguments(), network.infer_shape(data=(BATCH, FEATURES))[0]))
    weights = {name: mx.nd.zeros(shape) for name, shape in shapes.items() if name.startswith("fc")}
    saved = mx.model.load_checkpoint(prefix, epoch)[1] if RANK == 0 else weights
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
    if args.snapshot_dir and RANK == 0:
        os.makedirs(args.snapshot_dir, exist_ok=True)
        save = mx.callback.do_checkpoint(prefix)
    module = PacedModule(network)
    module.pace = args.pace
    module.fit(
        Batches(train, args),
        eval_data=mx.io.NDArrayIter(test[0], test[1], BATCH),
        eval_metric=["accuracy", "ce"],
        kvstore=kv,
        optimizer_params={"learning_rate": 0.012, "momentum": 0.9},
        initializer=mx.init.Xavier(),
        arg_params=resume(network, kv, prefix, args.load_epoch) if args.load_epoch else None,
        begin_epoch=args.load_epoch,
        num_epoch=EPOCHS,
        batch_end_callback=mx.callback.Speedometer(BATCH, min(EPOCH_STEPS // 2, max(1, round(0.3 / args.pace)))),
        epoch_end_callback=save,
    )


if __name__ == "__main__":
    main()
