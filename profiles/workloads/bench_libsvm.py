"""Checks and counts LibSVM text, and writes one worker's rows in the only form that MXNet reads rightly.

MXNet's own reader names no line, takes a bad number for 0, and splits a file by bytes, so that workers get different
numbers of batches and a synchronous store waits for ever.
"""

import codecs
import math
from typing import IO, TYPE_CHECKING, Iterable, Iterator, List, NamedTuple, Tuple

if __package__ and not TYPE_CHECKING:
    from .bench_names import Refused
else:
    from bench_names import Refused

LARGEST_INDEX = 500_000_000  # the weight has a row for every index up to the largest
LONGEST_LINE = 16 << 20
_LARGEST_FLOAT32 = 3.4e38


class Counts(NamedTuple):
    rows: int
    features: int
    batches: int  # of each worker


def read_lines(path: str) -> Iterator[str]:
    try:
        with open(path, "rb") as raw:
            start = raw.read(4)
        if start.startswith((b"BZh", b"\x1f\x8b", b"\xfd7zX")):
            raise Refused(f"{path} is compressed. Unpack it first.")
        wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        with open(path, encoding="utf-16" if wide else "utf-8-sig", errors="replace") as file:
            yield from iter(lambda: file.readline(LONGEST_LINE), "")
    except OSError as error:
        raise Refused(
            f"Cannot read {path}: {error.strerror}. "
            "--dataset takes avazu, kdda, criteo, synthetic, or a LibSVM file that every node has."
        ) from None


def _label(word: str, classes: int) -> int:
    try:
        label = float(word)
    except ValueError:
        label = math.nan
    if not label.is_integer() or label < -1:
        raise ValueError(f"the label {word[:40]!r} is no class. Use -1 and +1, or whole numbers from 0")
    if label >= classes:
        raise ValueError(f"the label {word[:40]} does not fit --output-dim {classes}. Raise it above the largest label")
    return int(label)


def _features(words: List[str]) -> List[Tuple[int, float]]:
    features = {}
    for word in words:
        left, _, right = word.partition(":")
        if left == "qid":
            continue
        try:
            index, value = int(left), float(right)
        except ValueError:
            raise ValueError(f"{word[:40]!r} is not INDEX:VALUE. A row looks like `1 3:0.5 17:1`") from None
        if not 0 <= index <= LARGEST_INDEX:
            raise ValueError(f"the index {left[:40]} is not from 0 to {LARGEST_INDEX:,}. Renumber the features")
        if not abs(value) <= _LARGEST_FLOAT32:
            raise ValueError(f"the value {right[:40]} is no finite 32-bit number. Correct it")
        if index in features:
            raise ValueError(f"the index {index} comes twice. Keep one")
        features[index] = value
    return sorted(features.items())


def write_part(
    lines: Iterable[str], name: str, out: IO[bytes], rank: int, workers: int, batch: int, classes: int
) -> Counts:
    """Deal the rows out in turn, and keep this worker's. Every worker gets the same number of whole batches."""
    rows = width = 0
    labels = set()
    batch_ends = []
    for number, line in enumerate(lines, 1):
        words = line.partition("#")[0].split()
        if not words:
            continue
        try:
            if len(line) >= LONGEST_LINE:
                raise ValueError(f"it is over {LONGEST_LINE >> 20} MB long. Check that this is a LibSVM file")
            label, features = _label(words[0], classes), _features(words[1:])
            labels.add(label)
            if -1 in labels and 0 in labels:
                raise ValueError("the labels -1 and 0 both occur. Use -1 and +1, or whole numbers from 0")
        except ValueError as error:
            raise Refused(f"{name}, line {number}: {error}.") from None
        if features:
            width = max(width, features[-1][0] + 1)
        if rows % workers == rank:
            # MXNet cannot multiply a batch that has no values at all.
            values = " ".join("%d:%.9g" % feature for feature in features) or "0:0"
            out.write(f"{max(label, 0)} {values}\n".encode())
            if (rows // workers + 1) % batch == 0:
                batch_ends.append(out.tell())
        rows += 1
    if not width:
        raise Refused(f"{name} has no rows with features. A row looks like `1 3:0.5 17:1`.")
    batches = rows // workers // batch
    if not batches:
        raise Refused(f"{name} has {rows} rows, too few for {workers} x {batch} in one step. Lower --batch-size.")
    out.truncate(batch_ends[batches - 1])
    out.flush()
    return Counts(rows, width, batches)
