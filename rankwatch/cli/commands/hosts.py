"""Show, check, test and edit host lists. A saved list is used as `-H @NAME`.

list [NAME]         a saved list; or the hosts that -H, --hostfile or the allocation give
check [NAME]        log in to each host, and show what a job would find there and what differs
test [NAME]         measure the network, CPU and disk, and name the hosts that are well below the rest
add NAME HOSTS      add hosts to a saved list, or make it
remove NAME [HOSTS] take hosts out of a saved list, or forget the list
disable NAME HOSTS  keep hosts in the list, but leave them out of @NAME
enable NAME HOSTS   use them again
"""

import argparse
import os
from typing import NoReturn

from rankwatch.cli import output
from rankwatch.cli.options.host_options import add_host_options, hosts_from
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.errors import InputError, did_you_mean
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.hosts.parse import parse_spec
from rankwatch.hosts.ranges import fold
from rankwatch.hosts.resolve import allocation
from rankwatch.job.job import Job
from rankwatch.typed_json import to_json

EXAMPLES = [
    "rankwatch hosts add lab 'node[01-16]:8'",
    "rankwatch hosts disable lab node07",
    "rankwatch hosts list lab",
    "rankwatch hosts check -H @lab --setup 'module load cuda'",
    "rankwatch hosts test -H @lab --all-reduce",
    "rankwatch hosts list --hostfile hosts.txt --json",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=list(_ACTIONS))
    parser.add_argument("name", nargs="?", metavar="NAME", help="a saved list")
    parser.add_argument("specs", nargs="*", default=[], metavar="HOSTS", help="written as for -H")
    add_host_options(parser)
    job = parser.add_argument_group("for check and test, as for `run`")
    job.add_argument("--setup", metavar="SHELL", help="shell commands to run first on each host")
    job.add_argument("--conda", metavar="ENV", help="activate this conda environment")
    job.add_argument("--python", metavar="PATH", help="the interpreter (default: python, else python3)")
    job.add_argument("--cwd", metavar="DIR", help="the working folder (default: the current one)")
    add_transport_flag(job)
    test = parser.add_argument_group("for test")
    test.add_argument("--all-reduce", action="store_true", help="also time PyTorch's all-reduce between pairs")
    test.add_argument("--subnet", metavar="CIDR", help="test this network (default: the one that SSH arrives by)")
    test.add_argument("--yes", "-y", action="store_true", help="do not ask before loading hosts that have a live run")


def run(args: argparse.Namespace) -> int:
    return _ACTIONS[args.action](args)


def _list(args: argparse.Namespace) -> int:
    if args.name is not None:
        if args.specs or _has_host_options(args):
            raise InputError("Give a saved list's name, or -H or --hostfile, not both.")
        return _show_saved(args)
    hosts = hosts_from(args)
    if args.json:
        output.print_json({"hosts": list(map(to_json, hosts)), "lists": saved.names()})
        return 0
    output.show_table(("HOST", "USER", "PORT", "SLOTS"), map(_row, hosts))
    if not _has_host_options(args):
        _show_names()
    return 0


def _check(args: argparse.Namespace) -> int:
    from rankwatch.cli.host_check import check_hosts

    return check_hosts(args, _job(args))


def _test(args: argparse.Namespace) -> int:
    from rankwatch.cli.host_test import run_host_test

    return run_host_test(args, _job(args))


def _job(args: argparse.Namespace) -> Job:
    return Job([], _hosts_to_visit(args), cwd=args.cwd, setup=args.setup, conda=args.conda, python=args.python)


def _hosts_to_visit(args: argparse.Namespace) -> list[Host]:
    if args.name is None:
        return hosts_from(args)
    if args.specs or _has_host_options(args):
        raise InputError("Give a saved list's name, or the hosts by -H or --hostfile, not both.")
    if _name(args) not in saved.names():
        hint = did_you_mean(_name(args), saved.names()) or f" To {args.action} hosts by name, put -H before them."
        raise InputError(f"There is no saved host list {args.name!r}.{hint}")
    return saved.enabled(_name(args))


def _add(args: argparse.Namespace) -> int:
    name = _name(args)
    saved.add(name, _given_hosts(args) or allocation(os.environ) or _no_hosts(args))
    return _show_saved(args)


def _remove(args: argparse.Namespace) -> int:
    name = _name(args)
    if hosts := _given_hosts(args):
        saved.remove(name, hosts)
    else:
        saved.delete(name)
    if name in saved.names():
        return _show_saved(args)
    output.say(f"Forgot the list @{name}.")
    if args.json:
        output.print_json({"list": name, "hosts": []})
    return 0


def _switch(args: argparse.Namespace) -> int:
    saved.set_disabled(_name(args), _given_hosts(args) or _no_hosts(args), args.action == "disable")
    return _show_saved(args)


_ACTIONS = {
    "list": _list,
    "check": _check,
    "test": _test,
    "add": _add,
    "remove": _remove,
    "disable": _switch,
    "enable": _switch,
}


def _name(args: argparse.Namespace) -> str:
    if args.name is None:
        raise InputError(f"Name the list: `rankwatch hosts {args.action} NAME HOSTS`.")
    return str(args.name).removeprefix("@")


def _has_host_options(args: argparse.Namespace) -> bool:
    return args.hosts is not None or args.hostfile is not None


def _given_hosts(args: argparse.Namespace) -> list[Host]:
    if args.specs and _has_host_options(args):
        raise InputError("Give the hosts after the list's name, or by -H or --hostfile, not both.")
    if args.specs:
        return parse_spec(" ".join(args.specs), "HOSTS")
    return hosts_from(args) if _has_host_options(args) else []


def _no_hosts(args: argparse.Namespace) -> NoReturn:
    raise InputError(f"Name the hosts after the list: `rankwatch hosts {args.action} {_name(args)} HOSTS`.")


def _row(host: Host) -> tuple[object, ...]:
    return host.name, host.user, host.port, host.slots


def _show_saved(args: argparse.Namespace) -> int:
    members = saved.load(_name(args))
    if args.json:
        hosts = [to_json(member.host) | {"disabled": member.disabled} for member in members]
        output.print_json({"list": _name(args), "hosts": hosts})
    else:
        rows = [(*_row(member.host), "disabled" if member.disabled else "enabled") for member in members]
        output.show_table(("HOST", "USER", "PORT", "SLOTS", "STATE"), rows)
    return 0


def _show_names() -> None:
    rows = []
    for name in saved.names():
        members = saved.load(name)
        enabled = fold(member.host.label for member in members if not member.disabled)
        disabled = fold(member.host.label for member in members if member.disabled)
        rows.append((f"@{name}", enabled or None, disabled or None))
    if rows:
        output.show()
        output.show_table(("SAVED LIST", "HOSTS", "DISABLED"), rows)
    else:
        output.say("No lists are saved. Make one with `rankwatch hosts add NAME HOSTS`.")
