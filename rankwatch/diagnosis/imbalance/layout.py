"""What is known of a traced run besides its rows."""

import re
from collections.abc import Mapping

from msgspec import Struct

_FOLDER = re.compile(r"perf-(.+)" + r"-([1-9][0-9]{0,17})" * 4)
_ARCHITECTURES = {"dcn": "BDW", "skl": "SKL", "knl": "KNL"}


class Layout(Struct, frozen=True):
    """None is unknown. `batch` is per rank, `samples` is the whole run's, and `hosts` names each rank's host."""

    name: str
    arch: str = "UNK"
    nodes: int | None = None
    ppn: int | None = None
    ranks: int | None = None
    batch: int | None = None
    samples: int | None = None
    hosts: Mapping[int, str] = {}

    def node_of(self, rank: int) -> str | None:
        """A label for the rank's machine. Without names, ranks are taken to fill one node after another."""
        return self.hosts.get(rank) or (f"node {rank // self.ppn}" if self.ppn else None)

    def samples_in(self, batches: int, ranks: int) -> int | None:
        traced = self.batch and batches * ranks * self.batch
        return min(filter(None, (traced, self.samples)), default=None)


def from_name(name: str) -> Layout:
    """Read `perf-HOST-NODES-PPN-BATCH-SAMPLES`. Any other name says nothing."""
    match = _FOLDER.fullmatch(name)
    if not match:
        return Layout(name)
    nodes, ppn, batch, samples = map(int, match.groups()[1:])
    return Layout(name, _ARCHITECTURES.get(match[1][:3].lower(), "UNK"), nodes, ppn, nodes * ppn, batch, samples)
