"""Made-up traces with a known cause."""

from pathlib import Path

import numpy as np

from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.diagnosis.imbalance.report import Imbalance, analyse
from rankwatch.metrics.traces import TraceReader, tabulate

USUAL = {"optimizer": 2000, "backward": 40000, "forward": 20000, "batch_read": 10000}


def rows(ranks=4, batches=60, slow=None, lengths=None, power=1, noise=0.03, seed=0) -> np.ndarray:
    """The 12 numbers by rank and batch. `slow` maps (rank, phase) to a factor, or to a factor for each batch."""
    random = np.random.default_rng(seed)
    shape = (ranks, batches)
    lengths = np.broadcast_to(100 if lengths is None else lengths, shape)
    times = {phase: usual * random.lognormal(0, noise, shape) for phase, usual in USUAL.items()}
    for phase in ("forward", "backward"):
        times[phase] *= (lengths / 100) ** power
    for (rank, phase), factor in (slow or {}).items():
        times[phase][rank] *= factor
    times = {phase: spent.round() for phase, spent in times.items()}
    work = sum(times.values())
    duration = work.max(axis=0) + 5500
    rank, seqno = np.indices(shape)
    timestamp = 1_700_000_000_000_000 + duration.cumsum() - duration
    waited = duration - work - 500
    columns = [rank, seqno, lengths, timestamp, duration, 500, times["optimizer"], waited]
    columns += [times["backward"], times["forward"], times["batch_read"], 25000]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).astype(np.int64)


def text(own_rows) -> str:
    numbers = np.ravel(own_rows).tolist()
    return ("Trace" + ",%d" * 12 + "\n") * (len(numbers) // 12) % tuple(numbers)


def write(folder: Path, all_rows) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for own in all_rows:
        (folder / f"Trace.{own[0][0]}").write_text(text(own))
    return folder


def analysed(all_rows, name="made", **layout) -> Imbalance:
    reader = TraceReader(name)
    reader.feed(text(all_rows).encode())
    return analyse(tabulate([reader]), Layout(name, **layout))
