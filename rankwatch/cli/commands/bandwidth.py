"""Measure how fast MXNet's kvstore moves a network's gradients, and check its result.

For a dist_* store, name the hosts; the rate over the wire is then given for each worker and each host.
"""

import argparse

from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.sweeps.flags import JOB_OPTIONS, add_sweep_flags
from rankwatch.cli.sweeps.steering import carry_out
from rankwatch.profiles.workloads.bench_flags import BANDWIDTH, add_flags
from rankwatch.workflows.sweeps.planning import plan_bandwidth

EXAMPLES = [
    "rankwatch bandwidth --network resnet --num-layers 50 --gpus 0,1,2,3",
    "rankwatch bandwidth -H 'n[1-4]' --kv-store dist_sync --optimizer sgd",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]"
    add_flags(parser, BANDWIDTH)
    add_job_flags(parser, (*JOB_OPTIONS, "per_host"))
    add_sweep_flags(parser, "the last")


def run(args: argparse.Namespace) -> int:
    return carry_out("bandwidth", args, lambda: plan_bandwidth(options_from(args), vars(args)))
