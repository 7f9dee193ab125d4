"""Train a small real model with two workers, and watch it. It makes its own data, and needs no SSH.

It uses MXNet, or else PyTorch. The test loss falls and then rises, so the best snapshot is not the last.
"""

import argparse

from rankwatch.cli import starting
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.errors import InputError
from rankwatch.job.demo import FAULTS, FRAMEWORKS, demo_job

EXAMPLES = [
    "rankwatch demo",
    "rankwatch demo --fault hang",
    "rankwatch demo scale",
    "rankwatch demo -H n1,n2 --seconds 20",
]

_OPTIONS = ("name", "setup", "conda", "python", "timeout", "stall_after", "on_stall", "restarts", "notify", "transport")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", choices=["scale"], help="a small scaling sweep, in place of one run")
    parser.add_argument("--seconds", default=60, metavar="S", help="about how long to train (default 60)")
    parser.add_argument("--fault", choices=FAULTS, help="have rank 1 hang, crash or lag")
    parser.add_argument("--framework", choices=FRAMEWORKS, help="(default: the first of these that is installed)")
    add_job_flags(parser, _OPTIONS)
    starting.add_launch_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.what == "scale":
        if args.fault:
            raise InputError("--fault is for the demo's single run. Leave it out of `demo scale`.")
        from rankwatch.api.sweeps import planning
        from rankwatch.cli.workflows.sweeps import start

        return start(planning.plan_demo(options_from(args), args.framework), args)
    return starting.start(demo_job(options_from(args), args.seconds, args.fault, args.framework), args)
