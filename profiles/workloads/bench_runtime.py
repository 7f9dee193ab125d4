"""What the three benchmarks share on a node: MXNet itself, devices, the kvstore, and ending at once on an error."""

import argparse
import logging
import os
import sys
import traceback
from types import SimpleNamespace
from typing import Callable, List, Optional, Sequence, Tuple

from bench_flags import Flag, add_flags, is_distributed, read_flags
from bench_names import Refused

try:
    import numpy as np

    vars(np)["bool"] = bool  # MXNet 1.9 uses this name, which NumPy 1.24 removed

    # A scheduler or a server takes over here, and never returns.
    import mxnet
except ImportError as missing:
    sys.exit(f"Error: {sys.executable} cannot import MXNet ({missing}). Name a Python that has it with --python.")

mx = mxnet


def choose_devices(wish: str, ids: Sequence[int]) -> List["mxnet.Context"]:
    """The contexts for `--device`. Says which kind they are, since every report must."""
    try:
        found = 0 if wish == "cpu" else mx.context.num_gpus()
    except mx.MXNetError:  # a CUDA build on a host with no driver
        found = 0
    kind = "gpu" if wish == "gpu" or found else "cpu"
    if kind == "gpu" and max(ids) >= found:
        raise Refused(f"There is no GPU {max(ids)}: MXNet finds {found} here. Ask for fewer, or use --device cpu.")
    logging.info("device = %s, count = %d", kind, len(ids))
    return [mx.Context(kind, index) for index in ids]


def open_store(name: str) -> "mxnet.kv.KVStore":
    if is_distributed(name) and "DMLC_ROLE" not in os.environ:
        raise Refused(f"The {name} store needs a scheduler and servers. Run this under the mxnet profile.")
    if name == "nccl" and not mx.runtime.Features().is_enabled("NCCL"):
        raise Refused("This MXNet was built without NCCL. Use --kv-store device.")
    return mx.kv.create(name)


def place(store: Optional["mxnet.kv.KVStore"]) -> Tuple[int, int]:
    """This worker's rank, and how many there are. MXNet's own rank is not the launch order, so ours comes first."""
    if store and is_distributed(store.type):
        return int(os.environ.get("RANK", store.rank)), store.num_workers
    return int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def meet(store: Optional["mxnet.kv.KVStore"]) -> None:
    """Wait for this worker's queued work, then for the other workers."""
    mx.nd.waitall()
    if store and is_distributed(store.type):
        store._barrier()


def run(main: Callable[[SimpleNamespace], None], flags: Sequence[Flag]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)-15s %(message)s")
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    add_flags(parser, flags)
    values = vars(parser.parse_args())
    try:
        main(read_flags(flags, values))
    except Refused as error:
        fail(f"Error: {error}", 2)
    except BaseException:
        fail(traceback.format_exc().rstrip())


def fail(message: str, status: int = 1) -> None:
    """End now. On an ordinary exit, MXNet would wait for the other workers for ever."""
    try:
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
    finally:
        os._exit(status)
