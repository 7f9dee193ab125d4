"""Measure how fast MXNet's kvstore moves a network's gradients, and check its result.

For a dist_* store, name the hosts; the rate over the wire is then given for each worker and each host.
"""

import argparse

from rankwatch.api.sweeps import SweepKind, bench_flags, planning
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.workflows.sweeps import JOB_OPTIONS, add_sweep_flags, carry_out, typed

EXAMPLES = [
    "rankwatch bandwidth --network resnet --num-layers 50 --gpus 0,1,2,3",
    "rankwatch bandwidth -H 'n[1-4]' --kv-store dist_sync --optimizer sgd",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]"
    bench_flags.add_flags(parser, bench_flags.BANDWIDTH)
    add_job_flags(parser, (*JOB_OPTIONS, "per_host"))
    add_sweep_flags(parser, "the last")


def run(args: argparse.Namespace) -> int:
    values = typed(args, bench_flags.BANDWIDTH)
    return carry_out(SweepKind.BANDWIDTH, args, lambda: planning.plan_bandwidth(options_from(args), values))
