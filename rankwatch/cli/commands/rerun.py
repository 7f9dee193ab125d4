"""Launch a new run with the job of an earlier one. Options change it, and what follows -- is added to its command.

The new run works in the same folder, and starts from the beginning. To go on with the earlier run, use `restart`.
"""

import argparse

from rankwatch.cli import output, starting
from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.options.job_flags import add_job_flags, options_from
from rankwatch.cli.prompter import client_for
from rankwatch.job.repeating import changed

EXAMPLES = ["rankwatch rerun last", "rankwatch rerun resnet -H 'node[1-8]' --name wider -- --lr 0.2"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [options] [-- MORE ARGUMENTS]"
    add_run_argument(parser)
    add_job_flags(parser)
    starting.add_launch_flags(parser)
    parser.set_defaults(takes_command=True)


def run(args: argparse.Namespace) -> int:
    earlier, changes = client_for().run(args.run), options_from(args)
    job = changed(earlier.job, changes, changes.pop("command", []))
    if not earlier.last_known().finished and not args.dry_run:
        output.say(f"Run {earlier.id} has not finished, and may write to the same files as the new one.")
    return starting.start(job, args)
