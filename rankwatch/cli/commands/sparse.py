"""Measure where a sparse linear model spends its time: reading, computing or communicating.

For a dist_* store, name the hosts. With --breakdown, a POINT is io, compute, communication or whole.
"""

import argparse

from rankwatch.api.sweeps import SweepKind, bench_flags, planning
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.workflows.sweeps import JOB_OPTIONS, add_sweep_flags, carry_out, typed

EXAMPLES = [
    "rankwatch sparse --dataset synthetic --num-epoch 3",
    "rankwatch sparse -H n1,n2 --kvstore dist_sync --dataset clicks.libsvm --breakdown",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]"
    bench_flags.add_flags(parser, bench_flags.SPARSE)
    parser.add_argument("--breakdown", action="store_true", help="time each part alone, then the whole, and compare")
    parser.add_argument("--out", metavar="DIR", help="where --profiler 1 brings its files (default: this folder)")
    add_job_flags(parser, (*JOB_OPTIONS, "per_host"))
    add_sweep_flags(parser, "the last")


def run(args: argparse.Namespace) -> int:
    values = typed(args, bench_flags.SPARSE) | {"breakdown": args.breakdown, "out": args.out}
    return carry_out(SweepKind.SPARSE, args, lambda: planning.plan_sparse(options_from(args), values))
