"""Twelve silent updates, by MXNet's Module or by Gluon's Trainer."""

import sys

import numpy as np

np.bool = bool
import mxnet as mx  # noqa: E402

inputs = np.random.RandomState(0).randn(64, 8)
if sys.argv[1] == "module":
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    mx.mod.Module(net).fit(mx.io.NDArrayIter(inputs, inputs[:, 0] > 0, 16), num_epoch=3)
else:
    net = mx.gluon.nn.Dense(1)
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
    for _ in range(12):
        with mx.autograd.record():
            loss = net(mx.nd.array(inputs)).square().mean()
        loss.backward()
        trainer.step(1)
