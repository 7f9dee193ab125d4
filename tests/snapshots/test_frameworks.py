"""Real trainers, whose saves only the probe reports, killed and restarted on real hosts.

KILL_SEEDS="1 2 3" kills every trainer twice for each seed, on shared and on separate disks.
"""

import contextlib
import importlib.util
import itertools
import os
import random
import re
from pathlib import Path

import pytest

from tests.lab import Lab, Rankwatch
from tests.lab.jobs import program
from tests.snapshots.helpers import log

pytestmark = pytest.mark.slow
JOBS = Path(__file__).with_name("jobs")
RESUME = ("--restarts", 1, "--resume-args", "--resume {snapshot}")
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2")
SEEDS = list(map(int, os.environ.get("KILL_SEEDS", "").split()))
KILLS = list(itertools.product(["trainer", "lightning", "dcp"], [True, False], SEEDS, [2])) or [
    ("trainer", False, 1, 1),
    ("lightning", True, 1, 1),
    ("dcp", False, 1, 1),
]


@contextlib.contextmanager
def two_hosts(home, folder, has_shared_disk):
    with Lab(folder / "lab", hosts=2, separate_homes=not has_shared_disk) as lab:
        rankwatch = Rankwatch(home, lab.env, folder)
        try:
            yield rankwatch, list(dict.fromkeys(lab.home_of(host) for host in ("n1", "n2")))
        finally:
            rankwatch.close()


def moments(seed, count, script):
    """Each kill comes during a save, or just after one. Only rank 0 writes Lightning's."""
    draw = random.Random(seed)
    kills = []
    for step in sorted(draw.sample([10, 20, 30], count)):
        rank = 0 if script == "lightning" else draw.randrange(2)
        files = draw.randrange(5) if script == "trainer" and rank == 0 else 0
        kills.append(f"{rank}:{step}:{files}:{draw.choice([0, 0, 0.003, 0.02])}")
    return " ".join(kills)


@pytest.mark.parametrize(("script", "has_shared_disk", "seed", "count"), KILLS)
def test_a_job_killed_while_saving_goes_on_from_its_newest_whole_step(
    home, tmp_path, script, has_shared_disk, seed, count
):
    pytest.importorskip({"trainer": "transformers", "dcp": "torch"}.get(script, script))
    with two_hosts(home, tmp_path, has_shared_disk) as (rankwatch, disks):
        options = ["-H", "n1,n2", "--profile", "torch", "--cwd", "~", "--restarts", count]
        options += ["--env", f"KILLS={moments(seed, count, script)}", "--env", f"DISKS={' '.join(map(str, disks))}"]
        options += (
            ["--resume-args", "{snapshot}"] if script == "dcp" or (script == "trainer" and has_shared_disk) else []
        )
        run = rankwatch.json("run", *options, "--", "python3", JOBS / f"with_{script}.py", check=False, timeout=600)
        assert (run["state"], run["attempt"], run["resume"]) == ("succeeded", count + 1, "confirmed"), run["reason"]
        for attempt in range(2, count + 2):
            text = rankwatch("logs", "last", "--rank", 0, "--attempt", attempt).stdout
            assert re.search(r"newest whole: ([1-9]\d*)", text)[1] == re.search(r"starts after: (\d+)", text)[1]
        report = rankwatch.json("snapshots", "last")
        assert report["best"]["path"] == str(disks[0] / re.search(r"best: (.*)", log(rankwatch))[1])
        rankwatch("snapshots", "last", "--prune", 1, "--yes")
        after = [one for one in rankwatch.json("snapshots", "last")["snapshots"] if one["state"] != "missing"]
        assert [one["step"] for one in after] == [report["best"]["step"], 40]
        is_spread = not has_shared_disk and script != "lightning"
        assert len({file["host"] for file in after[-1]["files"]}) == 1 + is_spread


def train(rankwatch, words, *options, launcher=()):
    pytest.importorskip("torch")
    return rankwatch.json(
        "run", *options, "--", "python3", *launcher, JOBS / "with_torch.py", *words.split(), check=False
    )


@pytest.mark.parametrize(("hosts", "launcher"), [("n1,n2", ()), ("n1", TORCHRUN)], ids=["ours", "torchrun"])
def test_each_rank_resumes_from_its_own_shard_of_the_last_step_that_all_saved(rankwatch, tmp_path, hosts, launcher):
    run = train(rankwatch, "shards fail", "-H", hosts, *RESUME, launcher=launcher)
    assert (run["state"], run["resume"]) == ("succeeded", "confirmed")
    assert all(f"goes on after 2 as rank {rank}" in log(rankwatch, rank) for rank in (0, 1))
    rankwatch("snapshots", "last", "--prune", 1, "--yes")
    left = [f"model_epoch{epoch}_rank{rank}.pt" for epoch in (2, 4) for rank in (0, 1)]
    assert sorted(os.listdir(tmp_path / "ck")) == ["features.pt", *left]


def test_a_file_that_is_overwritten_has_the_value_of_its_last_save(rankwatch):
    assert train(rankwatch, "", "-H", "n1")["resume"] is None
    found = {Path(one["path"]).stem: one["value"] for one in rankwatch.json("snapshots", "last")["snapshots"]}
    assert found == {"best": 0.2} | {f"model_epoch{n}": loss for n, loss in enumerate([0.9, 0.2, 0.5, 0.6], 1)}


def test_a_restart_that_ignores_its_snapshot_is_stopped_before_its_first_save(rankwatch, tmp_path):
    run = train(rankwatch, "deaf fail", "-H", "n1", *RESUME)
    assert (run["state"], run["attempt"], run["resume"]) == ("failed", 2, "ignored")
    assert "ignored its snapshot" in run["reason"]
    saved = [path for path in (tmp_path / "ck").iterdir() if path.name != "features.pt"]
    assert len(saved) == 3
    assert all(path.stat().st_mtime < run["started"] for path in saved)


@pytest.mark.parametrize(
    ("library", "save"),
    [
        ("safetensors.numpy", "library.save_file({'w': numpy.ones(2)}, f'net_{step}.safetensors')"),
        ("mxnet", "library.nd.save(f'net-{step:04d}.params', {'w': library.nd.ones(2)})"),
    ],
    ids=["safetensors", "mxnet"],
)
def test_saves_that_no_log_names_are_found_and_pruned(rankwatch, tmp_path, library, save):
    if not importlib.util.find_spec(library.partition(".")[0]):
        pytest.skip(f"{library} is not installed")
    source = f"import numpy; vars(numpy)['bool'] = bool\nimport {library} as library\nfor step in (1, 2, 3): {save}"
    rankwatch("run", "-H", "n1", *program(source))
    found = rankwatch.json("snapshots", "last", check=False)["snapshots"]
    assert [(one["step"], one["source"], one["state"]) for one in found] == [(n, "probe", "ok") for n in (1, 2, 3)]
    rankwatch("snapshots", "last", "--prune", 0, "--yes", check=False)
    assert list(map(str, tmp_path.glob("net*"))) == [found[-1]["path"]]
