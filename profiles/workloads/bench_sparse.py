"""Trains a sparse linear model on LibSVM data, or times its reading, its computing or its communication alone."""

import logging
import os
import tempfile
import time
from types import SimpleNamespace
from typing import IO, List, Optional

import rankwatch_trace as trace
from bench_datasets import open_dataset
from bench_flags import SPARSE, check_sparse
from bench_libsvm import write_part
from bench_runtime import choose_devices, meet, mx, open_store, place, run

# These lines follow --enable-logging-for and --sparse-log-level. The root logger's come from every rank.
shown = logging.getLogger("shown")


class Model:
    """Each step waits for its own work, since the next depends on it anyway; so the trace is exact."""

    def __init__(
        self,
        data: "mx.io.DataIter",
        classes: int,
        devices: List["mx.Context"],
        store: Optional["mx.kv.KVStore"],
        workers: int,
    ) -> None:
        rows, features = data.provide_data[0].shape
        weight = mx.sym.var("weight", shape=(features, classes), stype="row_sparse")
        scores = mx.sym.sparse.dot(mx.sym.var("data", stype="csr"), weight)
        self._module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"), context=devices)
        self._module.bind(data.provide_data, data.provide_label)
        self._module.init_params(mx.init.Normal(0.001))
        self._weights = self._module._exec_group.param_arrays[0]
        self._gradients = self._module._exec_group.grad_arrays[0]
        self._store = store
        sgd = {"learning_rate": 0.1, "momentum": 0.0, "clip_gradient": 5.0, "rescale_grad": 1 / rows / workers}
        if store:
            store.set_optimizer(mx.optimizer.SGD(**sgd))
            store.init("weight", self._module.get_params()[0]["weight"])
        else:
            self._module.init_optimizer(None, "sgd", sgd)

    def pull(self, batch: "mx.io.DataBatch") -> None:
        if self._store:
            with trace.phase("gradient_allreduce"):
                # A dist_* store can pull rows to one device only.
                first, *others = self._weights
                self._store.row_sparse_pull("weight", first, row_ids=batch.data[0].indices)
                for other in others:
                    first.copyto(other)
                mx.nd.waitall()

    def compute(self, batch: "mx.io.DataBatch", metric: Optional["mx.metric.Accuracy"]) -> None:
        with trace.phase("forward"):
            self._module.forward(batch, is_train=True)
            if metric:
                self._module.update_metric(metric, batch.label)
            self._wait(self._module.get_outputs(merge_multi_context=False)[0])
        with trace.phase("backward"):
            self._module.backward()
            self._wait(self._gradients)

    def update(self) -> None:
        with trace.phase("gradient_allreduce" if self._store else "optimizer"):
            if self._store:
                self._store.push("weight", self._gradients)
            else:
                self._module.update()
            mx.nd.waitall()

    @staticmethod
    def _wait(arrays: List["mx.nd.NDArray"]) -> None:
        for array in arrays:
            array.wait_to_read()


class Job:
    def __init__(
        self, args: SimpleNamespace, devices: List["mx.Context"], store: Optional["mx.kv.KVStore"], part: IO[bytes]
    ) -> None:
        self._args = args
        rank, workers = place(store)
        self._rows = args.batch_size * len(devices)
        lines, name, least_features = open_dataset(args.dataset)
        counts = write_part(lines, name, part, rank, workers, self._rows, args.output_dim)
        features = max(counts.features, least_features)
        shown.info("rows = %d, features = %d", counts.rows, features)
        part.seek(0)
        path = f"/dev/fd/{part.fileno()}"
        self._data = mx.io.LibSVMIter(data_libsvm=path, data_shape=(features,), batch_size=self._rows)
        repeats = args.dummy_iter or args.measure_only in ("compute", "communication")
        self._repeated = self._data.next() if repeats else None
        batches = counts.rows // self._rows if repeats else counts.batches
        self.batches = min(batches, args.num_batch or batches)
        self._model: Optional[Model] = None
        if args.measure_only != "io":
            self._model = Model(self._data, args.output_dim, devices, store, workers)
            if args.measure_only == "communication":
                self._model.pull(self._repeated)
                self._model.compute(self._repeated, None)

    def run_epoch(self, epoch: int) -> float:
        """Returns the accuracy, which is NaN where none is measured."""
        metric = mx.metric.Accuracy()
        trace.recorder.restart_batch()
        for index in range(self.batches):
            with trace.phase("batch_read"):
                if epoch and not index and self._repeated is None:
                    self._data.reset()
                batch = self._repeated or self._data.next()
            if self._model:
                self._model.pull(batch)
                if self._args.measure_only != "communication":
                    self._model.compute(batch, None if self._args.dummy_metric else metric)
                if not self._args.omit_row_sparse_push:
                    self._model.update()
            trace.end_batch(self._rows)
        return float(metric.get()[1])


def start_profiler(args: SimpleNamespace, devices: List["mx.Context"], rank: int, workers: int) -> str:
    device = "cpu" if devices[0].device_type == "cpu" else f"gpu{len(devices)}"
    sizes = f"nworker{workers}_batchsize{args.batch_size}_outdim{args.output_dim}"
    # The name is the same on every worker, and workers may share a folder.
    folder = os.path.abspath(os.path.join(args.profile_dir, f"rank{rank}"))
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, f"profile_{os.path.basename(args.dataset)}_{device}_{sizes}.json")
    mx.profiler.set_config(profile_all=True, filename=path)
    mx.profiler.set_state("run")
    return path


def run_epochs(job: Job, epochs: int, on_cpu: bool, rank: int, workers: int) -> None:
    seconds = []
    for epoch in range(epochs):
        start = time.perf_counter()
        accuracy = job.run_epoch(epoch)
        seconds.append(time.perf_counter() - start)
        shown.info("epoch %d, %s", epoch, ("accuracy", accuracy))
        if epoch == 0:
            shown.debug("num_batches = %d", job.batches)
            shown.info("|device|num_worker|average_cost_epoch|rank|")
        shown.info("num_worker = %d, time cost per epoch = %s", workers, seconds[-1])
        if on_cpu:
            shown.info(
                "|cpu/%s cores| %d | %s | %d |", os.cpu_count(), workers, sum(seconds[1:]) / (epoch or 1.0), rank
            )
        logging.info("result: epoch %d, %d batches, %s sec, accuracy %s", epoch, job.batches, seconds[-1], accuracy)
    shown.info("num_worker = %d, rank = %d, time cost = %s", workers, rank, sum(seconds))
    logging.info("result: total %s sec", sum(seconds))


def main(args: SimpleNamespace) -> None:
    check_sparse(args)
    wish = "cpu" if args.device == "auto" and not args.num_gpu else args.device
    devices = choose_devices(wish, range(max(1, args.num_gpu)))
    store = open_store(args.kvstore) if args.kvstore else None
    rank, workers = place(store)
    shown.setLevel(args.sparse_log_level if rank in args.enable_logging_for else "ERROR")
    mx.random.seed(1)
    # It has no name, so even a killed worker leaves nothing behind.
    with tempfile.TemporaryFile() as part:
        job = Job(args, devices, store, part)
        meet(store)
        profile = start_profiler(args, devices, rank, workers) if args.profiler else None
        run_epochs(job, args.num_epoch, devices[0].device_type == "cpu", rank, workers)
        if profile:
            mx.profiler.set_state("stop")
            mx.profiler.dump()
            logging.info("result: profile %s", profile)
        meet(store)  # a dist_async worker that is left alone can hang at exit


if __name__ == "__main__":
    run(main, SPARSE)
