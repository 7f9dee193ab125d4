"""The options that `--slurm` hands to sbatch. Slurm judges them; only those that would defeat the run are refused."""

import re
from collections.abc import Sequence

from rankwatch.hosts.host import Host
from rankwatch.job import values

_MOST_NODES = 65_536
_REFUSED = {
    ("--wrap",): "give the command after `--`",
    ("--array", "-a"): "a run is one job, so leave out --array",
    ("--wait", "-W"): "rankwatch itself waits, so leave out --wait",
    ("--test-only",): "leave out --test-only, and use rankwatch's --dry-run",
    ("--clusters", "--cluster", "-M"): "leave out --clusters, and use --via that cluster's login node",
    (":",): "a job of several parts is not supported",
}


def read(value: object) -> list[str]:
    words = values.words(value)
    if words and not words[0].startswith("-"):
        raise ValueError("give sbatch's options, such as '--nodes=4 --time=24:00:00', and no script")
    for flags, remedy in _REFUSED.items():
        if _value_of(words, *flags) is not None:
            raise ValueError(remedy)
    if (signal := _value_of(words, "--signal")) is not None and "B" not in signal.rpartition(":")[0].upper():
        raise ValueError("write --signal=B:USR1@90, and rankwatch passes the signal on to the workers")
    return words


def unknown_nodes(words: Sequence[str]) -> list[Host]:
    """Stand-ins for the nodes that Slurm has yet to choose."""
    count = re.match(r"[0-9]{1,9}", _value_of(words, "--nodes", "-N") or "")
    return [Host(f"<node{number + 1}>") for number in range(min(_MOST_NODES, max(1, int(count[0]))) if count else 1)]


def _value_of(words: Sequence[str], *flags: str) -> str | None:
    """The last one wins, as in sbatch."""
    found = None
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in flags:
            found = following
        elif word.partition("=")[0] in flags:
            found = word.partition("=")[2]
        elif word[:2] in flags:
            found = word[2:]
    return found
