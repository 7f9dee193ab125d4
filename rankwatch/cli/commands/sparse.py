"""Measure where a sparse linear model spends its time: reading, computing or communicating.

For a dist_* store, name the hosts. With --breakdown, a POINT is io, compute, communication or whole.
"""

import argparse

from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.sweeps.flags import JOB_OPTIONS, add_sweep_flags
from rankwatch.cli.sweeps.steering import carry_out
from rankwatch.profiles.workloads.bench_flags import SPARSE, add_flags
from rankwatch.workflows.sweeps.planning import plan_sparse

EXAMPLES = [
    "rankwatch sparse --dataset synthetic --num-epoch 3",
    "rankwatch sparse -H n1,n2 --kvstore dist_sync --dataset clicks.libsvm --breakdown",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]"
    add_flags(parser, SPARSE)
    parser.add_argument("--breakdown", action="store_true", help="time each part alone, then the whole, and compare")
    parser.add_argument("--out", metavar="DIR", help="where --profiler 1 brings its files (default: this folder)")
    add_job_flags(parser, (*JOB_OPTIONS, "per_host"))
    add_sweep_flags(parser, "the last")


def run(args: argparse.Namespace) -> int:
    return carry_out("sparse", args, lambda: plan_sparse(options_from(args), vars(args)))
