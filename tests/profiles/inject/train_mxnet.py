"""An ordinary Module.fit that knows nothing of rankwatch. Its arguments are cases, an epoch each; see cases.py."""

import sys

import cases
import numpy as np

vars(np)["bool"] = bool  # MXNet 1.9 uses this name, which NumPy 1.24 removed

import mxnet as mx  # noqa: E402


class Sequences(mx.io.DataIter):
    provide_data = (mx.io.DataDesc("data", (1, 10, 8)),)
    provide_label = (mx.io.DataDesc("softmax_label", (1,)),)
    epoch = done = 0

    def reset(self):
        print("took", cases.clock() - self.start, flush=True)
        self.epoch, self.done = self.epoch + 1, 0

    def next(self):
        if self.done == 0:
            self.start = cases.clock()
        if self.done == cases.BATCHES:
            raise StopIteration
        self.done += 1
        case = sys.argv[1 + self.epoch]
        cases.spend(case, "batch_read")
        return mx.io.DataBatch([mx.nd.ones((1, cases.length(case, self.done), 8))], [mx.nd.ones(1)])


class Network(mx.mod.Module):
    def forward(self, batch, is_train=None):
        cases.spend(sys.argv[1 + data.epoch], "forward", batch.data[0].shape[1])
        super().forward(batch, is_train)

    def backward(self, out_grads=None):
        cases.spend(sys.argv[1 + data.epoch], "backward")
        super().backward(out_grads)


data = Sequences(1)
scores = mx.sym.mean(mx.sym.var("data"), axis=1)
for width in (cases.WIDTH, cases.WIDTH, 2):
    scores = mx.sym.FullyConnected(scores, num_hidden=width)
Network(mx.sym.SoftmaxOutput(scores, name="softmax")).fit(data, kvstore="dist_sync", num_epoch=len(sys.argv) - 1)
