"""One point of a scaling sweep: trains a network on synthetic images, and logs its speed as Speedometer does."""

import itertools
import logging
import time
from types import SimpleNamespace
from typing import List

import rankwatch_trace as trace
from bench_flags import SCALE_POINT, is_distributed
from bench_networks import argument_shapes, make_symbol
from bench_runtime import choose_devices, meet, mx, open_store, run

# Lines come by the clock, not by the batch: a batch takes from a millisecond to a minute.
SECONDS_PER_LINE = 0.5


def make_module(args: SimpleNamespace, devices: List["mx.Context"], images: int) -> "mx.mod.Module":
    symbol = make_symbol(args.network, args.image_shape, args.num_classes)
    argument_shapes(symbol, args.image_shape)  # refuses a size that does not fit
    labels = [name for name in symbol.list_arguments() if name.endswith("label")]
    module = mx.mod.Module(symbol, label_names=labels, context=devices)
    module.bind([("data", (images, *args.image_shape))], [(name, (images,)) for name in labels])
    module.init_params(mx.init.Xavier())
    return module


def make_batch(module: "mx.mod.Module", classes: int) -> "mx.io.DataBatch":
    pinned = mx.cpu_pinned()
    data = [mx.nd.random.uniform(-1, 1, shape).as_in_context(pinned) for _, shape in module.data_shapes]
    labels = [mx.nd.random.uniform(0, classes - 1, shape).round() for _, shape in module.label_shapes or []]
    return mx.io.DataBatch(data, labels)


def train_step(module: "mx.mod.Module", batch: "mx.io.DataBatch", update_phase: str) -> None:
    """All is queued before anything is awaited, so that timing leaves the exchange overlapping the backward pass."""
    with trace.phase("forward"):
        module.forward_backward(batch)
        # The first layer's gradient comes last. A copy is awaited, since the kvstore may write to the gradient itself.
        first_layer = next(copies for copies in module._exec_group.grad_arrays if copies[0] is not None)
        markers = [mx.nd.slice_axis(gradient, axis=0, begin=0, end=1) for gradient in first_layer]
        module.update()
        for output in module.get_outputs(merge_multi_context=False)[0]:
            output.wait_to_read()
    with trace.phase("backward"):
        for marker in markers:
            marker.wait_to_read()
    with trace.phase(update_phase):
        mx.nd.waitall()


def main(args: SimpleNamespace) -> None:
    devices = choose_devices(args.device, range(args.devices))
    images = args.batch_size * len(devices)
    module = make_module(args, devices, images)
    store = open_store(args.kv_store) if len(devices) > 1 or is_distributed(args.kv_store) else None
    # A small rate keeps an endless run on one batch clear of overflow, which would change the arithmetic's speed.
    module.init_optimizer(store, "sgd", {"learning_rate": 1e-4, "momentum": 0.9, "wd": 1e-4})
    batch = make_batch(module, args.num_classes)
    exchanged = sum(int(array.size) for array in module.get_params()[0].values()) if store else 0
    logging.info("network = %s, batch = %d, kvstore = %s", args.network, images, args.kv_store)
    logged, since = 0, time.perf_counter()
    for step in itertools.islice(itertools.count(1), args.num_batches):
        train_step(module, batch, "gradient_allreduce" if store else "optimizer")
        trace.end_batch(images, exchanged)
        now = time.perf_counter()
        if now - since >= SECONDS_PER_LINE or step == args.num_batches:
            speed = (step - logged) * images / (now - since)
            logging.info("Epoch[0] Batch [%d-%d]\tSpeed: %.2f samples/sec", logged, step, speed)
            logged, since = step, now
    meet(store)


if __name__ == "__main__":
    run(main, SCALE_POINT)
