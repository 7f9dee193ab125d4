"""Measure how throughput grows with devices: on one host, then on more and more hosts.

Each point is a run, which is stopped once its speed is steady. A point that fails is a gap, and the exit status is 1.
In a COMMAND, {nodes}, {devices} (per host) and {total_devices} are filled in. --timeout is per point (default 600).
A POINT is NAME_DEVICES, such as alexnet_4.
"""

import argparse
import asyncio
from pathlib import Path

from rankwatch import files
from rankwatch.api.sweeps import SweepKind, bench_flags, planning, read_results, speedup_svg
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.workflows.attach import wants_screen
from rankwatch.cli.workflows.sweeps import JOB_OPTIONS, add_sweep_flags, carry_out, typed
from rankwatch.errors import InputError

EXAMPLES = [
    "rankwatch scale --networks alexnet:512:224 resnet:32:224 --worker_file hosts --worker_count 4 --gpu_count 8",
    "rankwatch scale -H 'n[1-4]' --gpu_count 8 --profile torch -- python train.py --world {total_devices}",
    "rankwatch scale --show benchmark",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (--networks NAME:BATCH:SIZE ... | -- COMMAND ...) [options]"
    parser.add_argument(
        "--networks", nargs="+", default=[], metavar="NAME:BATCH:SIZE", help="network, batch per device, image edge"
    )
    bench_flags.add_flags(parser, planning.SCALE)
    parser.add_argument("--show", metavar="DIR", help="draw a finished sweep, or the CSV files of MXNet's script")
    parser.add_argument("--svg", metavar="FILE", help="with --show: write the plot to this file")
    add_job_flags(parser, (*JOB_OPTIONS, "profile", "pattern"))
    parser.add_argument("--worker-file", dest="hostfile", metavar="FILE", help="the same as --hostfile")
    add_sweep_flags(parser, "the one in --out")
    parser.set_defaults(takes_command=True)


def run(args: argparse.Namespace) -> int:
    is_described = bool(args.networks or args.command)
    if args.show is not None and is_described:
        raise InputError("--show draws a sweep that has run. Leave it out to start one.")
    if args.show is not None:
        return _show(args)
    if args.svg:
        raise InputError("--svg goes with --show. A sweep writes speedup.svg into --out by itself.")
    values = typed(args, planning.SCALE)
    return carry_out(
        SweepKind.SCALE, args, lambda: planning.plan_scale(options_from(args), args.networks, values), is_described
    )


def _show(args: argparse.Namespace) -> int:
    status = read_results(Path(args.show).expanduser())
    if args.svg:
        try:
            files.write_output(Path(args.svg).expanduser(), speedup_svg(status.curves, status.device, status.unit))
        except OSError as error:
            raise InputError(f"Cannot write {args.svg}: {error.strerror}. Give --svg another file.") from None
    elif wants_screen(args):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.benchmarks.scale import ScaleScreen

        asyncio.run(open_app(screen=ScaleScreen(status)))
    sweep_text.print_results(status, args.json)
    sweep_text.say_if_unsupervised([status])
    return 0
