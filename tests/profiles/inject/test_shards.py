"""A rank's own shard takes the place of the one that its launcher was given."""

import os
import sys

import pytest

from rankwatch.profiles.inject.rankwatch_shards import take_own
from rankwatch.snapshots.companions import placeholders
from tests.snapshots.helpers import save


@pytest.mark.parametrize("layout", ["m_step5_rank{}.pt", "rank{}/m_5.pt", "rank{0}/m_5_rank{0}.pt"])
@pytest.mark.parametrize(("in_variable", "in_arguments"), [(0, 0), (10, 0), (10, 10), (1, 1)])
def test_every_placeholder_becomes_the_ranks_own(tmp_path, monkeypatch, layout, in_variable, in_arguments):
    pattern = str(tmp_path / layout)

    def arguments(rank):
        names = placeholders(pattern.format(rank), 5)
        return ["train.py", "--lr=10", *(f"--{name}={names[name]}" for name in ("snapshot", "folder", "name", "stem"))]

    save(tmp_path / layout.format(10))
    monkeypatch.setenv("RANKWATCH_SHARDS", pattern)
    monkeypatch.setenv("RANKWATCH_SNAPSHOT", pattern.format(in_variable))
    monkeypatch.setattr(sys, "argv", arguments(in_arguments))
    take_own("10")
    assert (os.environ["RANKWATCH_SNAPSHOT"], sys.argv) == (pattern.format(10), arguments(10))
