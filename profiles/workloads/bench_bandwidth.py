"""Pushes a network's gradients through a kvstore and pulls the result, timing it and checking it."""

import logging
import time
from types import SimpleNamespace
from typing import List, Optional, Sequence, Tuple

import rankwatch_trace as trace
from bench_flags import BANDWIDTH, OTHER_OPTIMIZERS, check_bandwidth, is_distributed
from bench_networks import argument_shapes, make_symbol, own_symbols
from bench_runtime import choose_devices, fail, meet, mx, open_store, run

# isort: split
import numpy as np  # Last, since bench_runtime says what to do if it is missing.

LARGEST_ERROR = 1e-4  # rounding gives about 1e-7


class Gradients:
    """Random gradients that differ by worker, device and array, and that any worker can make again for any other.

    Each is a window on one seeded pool: drawing them all anew on every worker would take minutes on a large cluster.
    """

    WINDOWS = 1 << 20

    def __init__(self, shapes: Sequence[Tuple[int, ...]]) -> None:
        self.shapes = shapes
        self.sizes = [int(np.prod(shape)) for shape in shapes]
        self._pool = np.random.RandomState(0).uniform(-1, 1, max(self.sizes) + self.WINDOWS).astype("float32")

    def of(self, worker: int, device: int, key: int) -> "np.typing.NDArray[np.float32]":
        start = np.random.RandomState([worker, device, key]).randint(self.WINDOWS)
        return self._pool[start : start + self.sizes[key]].reshape(self.shapes[key])


class Reference:
    """What the store should hold, computed on the CPU without it."""

    def __init__(self, gradients: Gradients, workers: int, devices: int, optimizer: Optional[str]) -> None:
        self._sums = [np.zeros(shape, "float32") for shape in gradients.shapes]
        for key, total in enumerate(self._sums):
            for worker in range(workers):
                for device in range(devices):
                    total += gradients.of(worker, device, key)
        self._update = mx.optimizer.get_updater(mx.optimizer.create(optimizer)) if optimizer else None
        self._weights = [mx.nd.zeros(shape) for shape in gradients.shapes] if optimizer else []

    def step_and_compare(self, scale: float, pulled: Sequence[Sequence["mx.nd.NDArray"]]) -> float:
        difference = size = 0.0
        for key, copies in enumerate(pulled):
            expected = self._sums[key] * scale
            if self._update:
                self._update(key, mx.nd.array(expected), self._weights[key])
                expected = self._weights[key].asnumpy()
            difference += sum(float(np.abs(copy.asnumpy() - expected).sum()) for copy in copies)
            size += len(copies) * float(np.abs(expected).sum())
        return difference / size if size else difference


def why_unchecked(args: SimpleNamespace) -> Optional[str]:
    if not args.test_results:
        return "--test-results is 0"
    if "async" in args.kv_store:
        return f"{args.kv_store} has no reference, since workers' updates arrive in any order"
    if args.optimizer in OTHER_OPTIMIZERS:
        return f"{args.optimizer} has no reference, since its steps depend on chance or on how arrays are split"
    return None


def prepare_store(args: SimpleNamespace, shapes: Sequence[Tuple[int, ...]]) -> "mx.kv.KVStore":
    store = open_store(args.kv_store)
    logging.info("kvstore = %s, workers = %d, kvstore rank = %d", args.kv_store, store.num_workers, store.rank)
    if args.gc_type:
        store.set_gradient_compression({"type": args.gc_type})
    if args.optimizer:
        store.set_optimizer(mx.optimizer.create(args.optimizer))
    elif "async" in args.kv_store:
        logging.info("%s cannot work without an optimizer, so it applies sgd", args.kv_store)
        store.set_optimizer(mx.optimizer.create("sgd"))
    for key, shape in enumerate(shapes):
        store.init(key, mx.nd.zeros(shape))
    return store


def exchange(store: "mx.kv.KVStore", pushed: List[List["mx.nd.NDArray"]], pulled: List[List["mx.nd.NDArray"]]) -> float:
    meet(store)  # so that nobody's time includes another worker's checking
    trace.recorder.restart_batch()
    start = time.perf_counter()
    with trace.phase("gradient_allreduce"):
        for key, copies in enumerate(pushed):
            store.push(key, copies, priority=key)
        for key, copies in enumerate(pulled):
            store.pull(key, copies, priority=key)
        mx.nd.waitall()
    return time.perf_counter() - start


def main(args: SimpleNamespace) -> None:
    check_bandwidth(args, own_symbols())
    devices = choose_devices(args.device, args.gpus)
    symbol = make_symbol(args.network, args.image_shape, args.num_classes, args.num_layers)
    shapes = [shape for name, shape in argument_shapes(symbol, args.image_shape) if name.endswith(("weight", "bias"))]
    gradients = Gradients(shapes)
    size_mb = sum(gradients.sizes) * 4 / 1e6
    logging.info("num of arrays = %d, total size = %f MB", len(shapes), size_mb)
    store = prepare_store(args, shapes)
    pushed = [
        [mx.nd.array(gradients.of(store.rank, index, key), device) for index, device in enumerate(devices)]
        for key in range(len(shapes))
    ]
    pulled = [[mx.nd.zeros(shape, device) for device in devices] for shape in shapes]
    unchecked = why_unchecked(args)
    if unchecked:
        logging.info("the result is not checked: %s", unchecked)
    reference = None if unchecked else Reference(gradients, store.num_workers, len(devices), args.optimizer)

    scale = 1.0
    seconds: List[float] = []
    errors: List[float] = []
    for iteration in range(args.num_batches + 1):
        seconds.append(exchange(store, pushed, pulled))
        trace.end_batch(arsize=sum(gradients.sizes))
        if args.spoil_result:
            pulled[-1][-1][:] = 1000
        errors.append(reference.step_and_compare(scale, pulled) if reference else -1)
        if iteration and iteration % args.disp_batches == 0:
            mean, error = np.mean(seconds[-args.disp_batches :]), np.max(errors[-args.disp_batches :])
            rate = size_mb * 2 * (len(devices) - 1) / len(devices) / mean / 1000
            logging.info("iter %d, %f sec, %f GB/sec per gpu, error %f", iteration, mean, rate, error)
            if is_distributed(args.kv_store):
                logging.info("over the wire: %f GB/sec per worker", 2 * size_mb / mean / 1000)
        # Gradients change every time, so that a stale result is a wrong one. Powers of two lose no bits.
        factor = 2.0 if scale == 1 else 0.5
        scale *= factor
        for gradient in (gradient for copies in pushed for gradient in copies):
            gradient *= factor
    meet(store)
    worst = np.max(errors)
    if not args.gc_type and not worst <= LARGEST_ERROR:
        fail(f"Error: the kvstore's result is wrong: its error is {worst:f}, and at most {LARGEST_ERROR:f} is allowed.")


if __name__ == "__main__":
    run(main, BANDWIDTH)
