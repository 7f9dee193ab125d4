"""Measure rankwatch beside its peers, and print the table. Exits 1 if a row is over its limit.

With no part named, all run but the soak, which takes 20 minutes. Keep the machine quiet meanwhile.
"""

import argparse
import os
import platform
import sys

from benchmarks import abuse, big_logs, event_files, launching, many_ranks, overhead, probe, starting_up

PARTS = {
    "launch": launching.rows,
    "reading": big_logs.reading,
    "tensorboard": event_files.rows,
    "memory": big_logs.memory,
    "fetching": big_logs.fetching,
    "copying": big_logs.copying,
    "opening": big_logs.opening,
    "reattaching": big_logs.reattaching,
    "overhead": overhead.rows,
    "probe": probe.rows,
    "start-up": starting_up.rows,
    "ranks": many_ranks.rows,
    "floods": abuse.floods,
    "soak": abuse.soak,
}


def cells(row):
    unit = "x" if row.peer else row.unit
    peer = f"{row.peer_name}: {row.peer:.3g} {row.unit}" if row.peer else ""
    bounds = ["" if bound is None else f"{bound:g} {unit}" for bound in (row.limit, row.goal)]
    ratio = f"{row.figure:.3g} x" if row.peer else ""
    return [row.what, f"{row.ours:.3g} {row.unit}", peer, ratio, *bounds, "yes" if row.holds else "NO"]


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or [name for name in PARTS if name != "soak"]
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    # These would hide what imports and buffering cost.
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):
        os.environ.pop(name, None)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| what | rankwatch | beside | ratio | limit | goal | holds |\n" + "|---" * 7 + "|")
    all_hold = True
    for name in names:
        for row in PARTS[name]():
            print("| " + " | ".join(cells(row)) + " |", flush=True)
            all_hold &= row.holds
    return int(not all_hold)


sys.exit(main())
