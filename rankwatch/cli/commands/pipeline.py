"""Run the stages of a job file in order, as an experiment. The first failure stops the rest. Leaving never ends it.

A stage's command may use each {parameter}, {experiment_dir}, {snapshots_dir}, {best_snapshot} and {best_loss}.
GROUP defaults to the file's name, MODEL_DIR to ./experiments, and ID to a new UUID. A flag wins over the top of the
file, and a stage's own option over both. The exit status is 0 if every stage succeeded.
"""

import argparse
from pathlib import Path

from rankwatch.api.experiments import pipeline_request
from rankwatch.cli.workflows.experiments import add_experiment_flags, start
from rankwatch.job.options import OPTIONS
from rankwatch.structs import replace

EXAMPLES = [
    "rankwatch pipeline job.toml -H n1 --set lr=0.1",
    "rankwatch pipeline job.toml -H 'node[1-4]' --grid lr=0.1,0.01 --directory-format 'lr{lr}'",
    "rankwatch pipeline job.toml --resume-experiment-id lr0.1 --stages export,evaluate --pick",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s JOB.toml [options]"
    parser.add_argument("job_file", type=Path, metavar="JOB.toml", help="a job file with [[stage]] tables")
    parser.add_argument(
        "--hosts-per-experiment", type=int, metavar="N", help="with --grid: the hosts that each gets (default 1)"
    )
    add_experiment_flags(parser, OPTIONS)


def run(args: argparse.Namespace) -> int:
    return start(replace(pipeline_request(args.job_file), hosts_each=args.hosts_per_experiment), args)
