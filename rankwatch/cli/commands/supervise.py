"""Supervise in the background. rankwatch starts this itself."""

import argparse

from rankwatch.api.supervisors import KINDS, supervise

EXAMPLES = ["rankwatch supervise run k3v9xq2 --lock 3"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("name")
    parser.add_argument("--lock", type=int, required=True)
    parser.add_argument("--client", type=int)
    parser.add_argument("--asks", action="store_true")


def run(args: argparse.Namespace) -> int:
    supervise(args.kind, args.name, args.lock, args.client, args.asks)
    return 0
