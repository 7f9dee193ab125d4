"""The flags that every kind of sweep has."""

import argparse

JOB_OPTIONS = (
    *("name", "servers_per_host", "cwd", "sync", "env", "env_file", "setup", "conda", "python"),
    *("timeout", "grace", "address", "port", "transport"),
)


def add_sweep_flags(parser: argparse.ArgumentParser, default: str) -> None:
    """`default` says which one is meant when no id is given."""
    group = parser.add_argument_group("watching")
    group.add_argument("--detach", "-d", action="store_true", help="return at once, and go on in the background")
    group.add_argument("--plain", action="store_true", help="print lines in place of the screen, and exit at the end")
    group.add_argument("--dry-run", action="store_true", help="show what would run where, and start nothing")
    group = parser.add_argument_group(f"one that was started before (without an ID: {default})")
    one = group.add_mutually_exclusive_group()
    one.add_argument("--list", action="store_true", help="list them")
    one.add_argument(
        "--resume", nargs="?", const="", metavar="ID", help="return to it, and go on if it was interrupted"
    )
    one.add_argument("--stop", nargs="?", const="", metavar="ID", help="end its run, and start no more")
    one.add_argument(
        "--forget", nargs="?", const="", metavar="ID", help="take it off the list; its runs and files stay"
    )
    group.add_argument("--skip", action="append", default=[], metavar="POINT", help="leave this point out")
    group.add_argument("--again", action="append", default=[], metavar="POINT", help="run this point again")
