"""`-H` and `--hostfile`, the same in every command that takes hosts."""

import argparse
import os

from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.hosts.resolve import resolve


class _JoinSpecs(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, spec: object, option: str | None = None) -> None:
        # Checked here, since an unset shell variable would vanish among other specs.
        if not str(spec).strip():
            raise InputError("-H is empty. Name at least one host, such as node1 or localhost.")
        namespace.hosts = spec if namespace.hosts is None else f"{namespace.hosts},{spec}"


def add_host_options(parser: argparse.ArgumentParser) -> None:
    """Adds `args.hosts` (every -H, joined into one spec) and `args.hostfile`; each a string or None."""
    group = parser.add_argument_group("hosts (default: the Slurm or PBS allocation, else localhost)")
    group.add_argument(
        "-H", "--hosts", action=_JoinSpecs, metavar="SPEC", help="a,b or node[01-16,20] or user@host or @saved-list"
    )
    group.add_argument("--hostfile", metavar="FILE", help="one host a line, with slots=N or port=N if need be")


def hosts_from(args: argparse.Namespace) -> list[Host]:
    return resolve(args.hosts, args.hostfile, os.environ)
