"""The options of a job, as flags."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from rankwatch.cli.options.host_options import add_host_options
from rankwatch.job.job import DEFAULT_TRANSPORT
from rankwatch.job.options import OPTIONS, Options, merge, read_job_file, read_options

_NO_FLAG = ("command", "hosts", "hostfile")


def add_job_flags(parser: argparse.ArgumentParser, names: Iterable[str] = OPTIONS) -> None:
    """The host options, and those of `names`."""
    add_host_options(parser)
    group = parser.add_argument_group("the job")
    flags = [name for name in names if name not in _NO_FLAG]
    for name in flags:
        option, flag = OPTIONS[name], "--" + name.replace("_", "-")
        text = option.help.replace("%", "%%")
        if option.metavar is None:
            group.add_argument(flag, action="store_const", const=True, help=text)
        else:
            group.add_argument(flag, action="append" if option.repeats else "store", metavar=option.metavar, help=text)
    parser.set_defaults(job_flags=flags)


def add_transport_flag(parser: argparse._ActionsContainer) -> None:
    """For a command that reaches hosts and launches nothing."""

    def read(given: str) -> str:
        return str(read_options({"transport": given})["transport"])

    option = OPTIONS["transport"]
    parser.add_argument("--transport", type=read, default=DEFAULT_TRANSPORT, metavar=option.metavar, help=option.help)


def options_from(args: argparse.Namespace, job_file: str | None = None) -> Options:
    """Checked options: the job file's, with the flags and the command laid over them."""
    stored = read_options(read_job_file(Path(job_file)), Path(job_file)) if job_file else {}
    given = {name: getattr(args, name) for name in (*args.job_flags, "hosts", "hostfile")}
    return merge(stored, read_options(given | {"command": args.command or None}))
