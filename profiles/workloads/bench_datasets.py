"""Where the sparse benchmark's rows come from: a named set, a user's file, or a generator."""

import bz2
import fcntl
import http.client
import logging
import os
import random
import shutil
import urllib.request
from typing import IO, TYPE_CHECKING, Any, Iterator, NamedTuple, Tuple

if __package__ and not TYPE_CHECKING:
    from .bench_libsvm import read_lines
    from .bench_names import Refused
else:
    from bench_libsvm import read_lines
    from bench_names import Refused


class NamedSet(NamedTuple):
    file: str
    features: int
    folder_address: str


_LIBSVM_SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary"
NAMED_SETS = {
    "avazu": NamedSet("avazu-app.t", 1_000_001, _LIBSVM_SITE),
    "kdda": NamedSet("kdda.t", 20_216_831, _LIBSVM_SITE),
    "criteo": NamedSet("criteo.t", 8_388_621, "https://s3-us-west-2.amazonaws.com/sparse-dataset"),
}
SYNTHETIC_ROWS, SYNTHETIC_FEATURES = 16_384, 10_000
_BAR = 20


def open_dataset(dataset: str) -> Tuple[Iterator[str], str, int]:
    """Its lines, its name in messages, and the least number of features that its model has."""
    if dataset == "synthetic":
        return synthetic_lines(), dataset, SYNTHETIC_FEATURES
    if dataset not in NAMED_SETS:
        return read_lines(os.path.expanduser(dataset)), dataset, 0
    named = NAMED_SETS[dataset]
    path = os.path.abspath(os.path.join("data", named.file))
    if not os.path.exists(path):
        download(f"{named.folder_address}/{named.file}.bz2", path)
    return read_lines(path), path, named.features


def synthetic_lines() -> Iterator[str]:
    """Two classes. Five of a row's features mostly tell its class, and fifteen are noise."""
    chance = random.Random(1)
    for _ in range(SYNTHETIC_ROWS):
        label = chance.randrange(2)
        telling = {2 * chance.randrange(100) + (label ^ (chance.random() < 0.1)) for _ in range(5)}
        noise = {chance.randrange(200, SYNTHETIC_FEATURES) for _ in range(15)}
        yield " ".join([str(label), *(f"{index}:1" for index in sorted(telling | noise))])


def download(address: str, path: str) -> None:
    """Fetch and unpack a .bz2 file. `path` appears whole or not at all; of workers that share it, one fetches."""
    draft = path + ".part"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "ab") as out:
            fcntl.flock(out, fcntl.LOCK_EX)
            # While this worker waited, another may have renamed or removed the draft.
            ours = os.path.exists(draft) and os.path.samestat(os.fstat(out.fileno()), os.stat(draft))
            if ours:
                _fill(out, address, path)
    except (OSError, EOFError, http.client.HTTPException) as error:
        raise Refused(
            f"Cannot download {address}: {getattr(error, 'reason', error)}. "
            f"Fetch it elsewhere, unpack it, and put it at {path} on every node; or use --dataset synthetic."
        ) from None
    if not os.path.exists(path):
        download(address, path)


def _fill(draft: IO[bytes], address: str, path: str) -> None:
    try:
        if not os.path.exists(path):
            draft.truncate(0)
            logging.info("downloading %s", address)
            with urllib.request.urlopen(address, timeout=30) as reply:
                packed: Any = _Progress(reply)
                shutil.copyfileobj(bz2.BZ2File(packed), draft)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, path)
            return
    except BaseException:
        os.unlink(draft.name)
        raise
    os.unlink(draft.name)


class _Progress:
    """A reply that logs a bar as it is read. The bar grows by lines, since its output is a log file."""

    def __init__(self, reply: http.client.HTTPResponse) -> None:
        self._reply = reply
        self._total = reply.length
        self._done = self._shown = 0

    def read(self, size: int) -> bytes:
        data = self._reply.read(size)
        self._done += len(data)
        mark = _BAR * self._done // self._total if self._total else self._done >> 22
        if mark > self._shown:
            self._shown = mark
            bar = f"[{'#' * mark:.<{_BAR}}] {100 * self._done // self._total}%, " if self._total else ""
            logging.info("downloading %s%.1f MB", bar, self._done / 1e6)
        return data
