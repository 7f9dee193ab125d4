"""The drill's training job: `python drill_job.py mxnet|torch [START_S SAVE_S VALIDATE_S STEPS]`.

It knows nothing of rankwatch. It logs once a second, and a file named `fault` makes one rank go wrong.
"""

import itertools
import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"
RANK = os.environ.get("RANK")
START_S, SAVE_S, VALIDATE_S, STEPS = map(int, sys.argv[2:] or (0, 0, 0, 10**9))
STEPS_IN_EPOCH = 15


def load_batch():
    time.sleep(1)
    if not os.path.exists("fault"):
        return
    with open("fault") as file:
        kind, victim = file.read().split()
    if victim == RANK and kind == "raised":
        raise OSError("cannot read the batch")
    while victim == RANK:
        if kind == "asleep":
            time.sleep(60)


def save():
    with open(f"model-{RANK}.bin", "wb", 0) as file:
        for _ in range(SAVE_S):
            file.write(bytes(1 << 16))
            time.sleep(1)


def train(update):
    if RANK == "0":
        time.sleep(START_S)
    for step in itertools.islice(itertools.count(1), STEPS):
        load_batch()
        loss = update()
        if RANK == "0":
            print(f"step {step} loss={loss:.4f}")
            if step % STEPS_IN_EPOCH == 0:
                time.sleep(VALIDATE_S)
                save()


def with_mxnet():
    import numpy as np

    vars(np)["bool"] = bool
    import mxnet as mx

    net = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1), name="softmax")
    module = mx.mod.Module(net)
    module.bind([("data", (16, 8))], [("softmax_label", (16, 1))])
    module.init_params()
    module.init_optimizer(kvstore="dist_sync")

    def update():
        inputs = mx.nd.random.normal(shape=(16, 8))
        module.forward_backward(mx.io.DataBatch([inputs], [inputs[:, :1]]))
        module.update()
        return (module.get_outputs()[0] - inputs[:, :1]).square().mean().asscalar()

    train(update)


def with_torch():
    import torch

    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))

    def update():
        inputs = torch.randn(16, 8)
        loss = (model(inputs) - inputs[:, :1]).square().mean()
        loss.backward()
        for weight in model.parameters():
            weight.data -= 0.01 * weight.grad
            weight.grad = None
        return loss.item()

    train(update)
    torch.distributed.destroy_process_group()


{"mxnet": with_mxnet, "torch": with_torch}[sys.argv[1]]()
