"""Launch a job on your hosts and watch it. Leaving never ends it.

COMMAND reaches each process unchanged, with no shell in between. Each option is also a key of the job file, and a
flag wins over the file. The exit status is 0 if the run succeeded, and 1 if it did not.
"""

import argparse
import os
import shlex

from rankwatch.cli import starting
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.errors import InputError
from rankwatch.job.options import make_job, with_defaults

EXAMPLES = [
    "rankwatch run -H n1,n2 --profile mxnet -- python train.py --kv-store dist_sync",
    "rankwatch run -H 'node[01-04]' --profile torch --gpus all --conda ml -- python train.py",
    "rankwatch run job.toml --detach --on-stall restart --resumes-itself",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [JOB.toml] [options] [-- COMMAND ...]"
    parser.add_argument("job_files", nargs="*", metavar="JOB.toml", help="a job file")
    add_job_flags(parser)
    starting.add_launch_flags(parser)
    parser.set_defaults(takes_command=True)


def run(args: argparse.Namespace) -> int:
    words = args.job_files
    if words and args.hosts and args.command and not any(map(os.path.exists, words)) and ".toml" not in words[0]:
        raise InputError(
            f"There is no job file {words[0]}. Join hosts with commas: -H {','.join([args.hosts, *words])}"
        )
    if len(words) > 1 or (words and words[0].endswith((".py", ".sh"))):
        command = shlex.join(["python", *words] if words[0].endswith(".py") else words)
        raise InputError(f"Put -- before the command: rankwatch run -- {command}")
    return starting.start(make_job(with_defaults(options_from(args, *words))), args)
