"""Reading and analysing a large trace, against pandas. Run it as `python benchmarks/traces.py`.

Each side is a whole process, from its start to its printed figures. Only ours also looks for stragglers.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
WORK = ["optimizer", "backward", "forward", "batch_read"]
COLUMNS = ["tag", "rank", "seqno", "tracelen", "timestamp", "duration", "loss_allreduce", "optimizer"]
COLUMNS += ["gradient_allreduce", "backward", "forward", "batch_read", "arsize"]
BATCH, SLOW_RANK = 32, 5
LEAST_RATIO, MOST_MB = 2, 500


class Row(NamedTuple):
    """The best time and the worst memory of the tries."""

    what: str
    ours: float
    peer: float
    our_mb: float
    peer_mb: float

    @property
    def ratio(self) -> float:
        return self.ours / self.peer

    @property
    def passed(self) -> bool:
        return self.peer >= LEAST_RATIO * self.ours and self.our_mb < MOST_MB


def make(folder: Path, ranks: int, batches: int) -> None:
    sys.path.insert(0, str(ROOT))
    import numpy as np

    from tests.diagnosis.imbalance import made

    lengths = np.random.default_rng(1).integers(90, 110, (ranks, batches))
    made.write(folder, made.rows(ranks, batches, {(SLOW_RANK, "batch_read"): 4}, lengths))


def with_pandas(folder: Path) -> None:
    import pandas as pd

    used = [column for column in COLUMNS if column not in ("tag", "timestamp")]
    paths = sorted(folder.glob("Trace.*"), key=lambda path: int(path.suffix[1:]))
    rows = pd.concat([pd.read_csv(path, names=COLUMNS, usecols=used) for path in paths], ignore_index=True)
    rows["work"] = rows.optimizer + rows.backward + rows.forward + rows.batch_read
    rows["sync"] = rows.loss_allreduce + rows.gradient_allreduce
    batches = rows.groupby("seqno")
    complete = batches.size() == len(paths)
    actual = rows.loc[batches.work.idxmax()[complete], [*WORK, "sync"]].sum()
    best = batches[WORK].mean()[complete].sum()
    best["sync"] = actual["sync"]
    least, most = batches[["work", "sync", "arsize"]].min()[complete], batches[["work", "sync"]].max()[complete]
    samples = complete.sum() * len(paths) * BATCH
    figures = {
        name: {"tps": samples / total.sum() * 1e6, **(total * len(paths) / 1000 / samples).to_dict()}
        for name, total in (("actual", actual), ("best", best))
    }
    figures["imbalance_pct"] = 100 * (actual.sum() - best.sum()) / actual.sum()
    figures["allreduce_bytes"] = 4 * int(least.arsize.sum())
    for part in ("work", "sync"):
        figures |= {f"{part}_min_s": least[part].sum() / 1e6, f"{part}_max_s": most[part].sum() / 1e6}
    print(json.dumps({"runs": [figures]}))


def _run(*arguments: object) -> tuple[float, float, dict]:
    """A Python process's seconds, peak megabytes and figures."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, cwd=ROOT) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, megabytes, json.loads(printed)["runs"][0]


def agree(ours, theirs) -> bool:
    if isinstance(theirs, dict):
        return all(agree(ours[key], value) for key, value in theirs.items())
    return math.isclose(ours, theirs, rel_tol=1e-9)


def measure(ranks: int = 1024, batches: int = 2000, repeats: int = 3) -> list[Row]:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: a child's peak memory starts from its parent's.
        shape = [f"--ranks={ranks}", f"--batches={batches}"]
        subprocess.run([sys.executable, __file__, *shape, "--make", folder], check=True)
        for _ in range(repeats):
            ours.append(_run("-m", "rankwatch", "trace", folder, "--batch", BATCH, "--json"))
            theirs.append(_run(__file__, "--pandas", folder))
    if not agree(ours[0][2], theirs[0][2]):
        raise SystemExit("The figures of rankwatch and of pandas differ.")
    if [one["rank"] for one in ours[0][2]["stragglers"]] != [SLOW_RANK]:
        raise SystemExit(f"rankwatch does not name rank {SLOW_RANK} alone.")
    seconds = [min(one[0] for one in tries) for tries in (ours, theirs)]
    megabytes = [max(one[1] for one in tries) for tries in (ours, theirs)]
    return [Row(f"trace, {ranks:,} ranks x {batches:,} batches", *seconds, *megabytes)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--batches", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--make", type=Path, metavar="DIR", help="only write the trace")
    parser.add_argument("--pandas", type=Path, metavar="DIR", help="only run the pandas side")
    args = parser.parse_args()
    if args.make:
        make(args.make, args.ranks, args.batches)
        return 0
    if args.pandas:
        with_pandas(args.pandas)
        return 0
    (row,) = measure(args.ranks, args.batches, args.repeats)
    print(f"{row.what}: {row.ours:.2f} s and {row.our_mb:.0f} MB; pandas {row.peer:.2f} s and {row.peer_mb:.0f} MB")
    print(f"{1 / row.ratio:.2f} times as fast. It must be at least {LEAST_RATIO} times, in under {MOST_MB} MB.")
    return not row.passed


if __name__ == "__main__":
    sys.exit(main())
