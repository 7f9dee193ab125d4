"""Over layouts, owners and the moment of a kill: pruning takes no other's file, and no part of a set that stays."""

import asyncio
import json
import os
import random
import time

import pytest

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports.choose import make_transport
from rankwatch.execution.resuming import newest_resumable
from rankwatch.hosts.host import LOCALHOST, Host
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.snapshots.listing import list_snapshots
from rankwatch.snapshots.pruning import plan_pruning, prune
from rankwatch.store.attempt import End, Place, Ready
from rankwatch.store.run import create_run
from rankwatch.store.state import RunState
from rankwatch.structs import replace
from tests.snapshots.helpers import save

RANKS, SEEDS = 3, 60
# For each layout: the files of a step in the order of writing, each with its rank. A folder is saved by one call.
LAYOUTS = {
    "one file": [(0, "{o}_{s}.pt")],
    "shards": [(rank, f"{{o}}_step{{s}}_rank{rank}.pt") for rank in (2, 0, 1)],
    "bare shards": [(rank, f"{{o}}_{{s}}_{rank}.pt") for rank in (0, 1, 2)],
    "average": [(0, "{o}_{s}.pt"), (0, "{o}_ema_{s}.pt"), (0, "{o}_optim_{s}.pt")],
    "rank folders": [(rank, f"rank{rank}/{{o}}_{{s}}.pt") for rank in range(RANKS)],
    "folder": [(0, "{o}-checkpoint-{s}/" + name) for name in ("config.json", "model.pt", "optimizer.pt")],
}


class Scene:
    """One run's files, logs and probe records, among files that are not the run's."""

    def __init__(self, folder, seed):
        self.random, self.folder = random.Random(seed), folder / "ck"
        self.layout = LAYOUTS[self.random.choice(list(LAYOUTS))]
        self.has_probe = "/" not in self.layout[0][1].removeprefix("rank0/") and self.random.random() < 0.5
        job = Job(["train"], [Host(LOCALHOST)], per_host=RANKS, snapshot_dir="ck", origin=str(folder))
        self.run = create_run(job)
        self.attempt = self.run.claim(1, make_plan(job, LaunchTable(), job.hosts))
        self.attempt.write("ready", Ready([Place(str(folder), "here")]))
        self.clock = time.time() - 500
        for stored in (self.run, self.attempt):
            stored.record = replace(stored.record, created=self.clock)
        self.sets, self.losses, self.others = {}, {}, set()

    def write(self, name, at):
        save(path := self.folder / name)
        os.utime(path, (at, at))
        return path

    def tell(self, rank, text="", **record):
        worker = self.attempt.plan.workers[rank]
        with (self.attempt.probe_path(worker) if record else self.attempt.log_path(worker)).open("a") as file:
            file.write((json.dumps(record | {"at": self.clock, "pid": 1}) if record else text) + "\n")

    def save_step(self, step, count, is_cut):
        self.losses[step], self.sets[step] = self.random.randrange(1, 1000) / 1000, []
        self.tell(0, f"step {step} val_loss={self.losses[step]}")
        for at, (rank, template) in enumerate(self.layout[:count], 1):
            self.clock += 1
            path = self.write(template.format(o="ours", s=step), self.clock)
            self.sets[step].append(path)
            if is_cut and at == count:
                os.truncate(path, 40 if path.suffix == ".pt" else 0)
                os.utime(path, (self.clock, self.clock))
            if not self.has_probe:
                self.tell(rank, f"saving checkpoint to {path.parent if 'checkpoint' in template else path}")
                continue
            self.tell(rank, kind="save_begun", path=str(path), updates=step)
            if not (is_cut and at == count):
                self.tell(rank, kind="save_ended", path=str(path), size=path.stat().st_size, mtime=self.clock)

    def play(self):
        """Returns the steps that were saved whole."""
        steps = [10 * n for n in range(1, self.random.randint(3, 7))]
        for step in steps:
            self.save_step(step, len(self.layout), False)
        count, is_cut = self.random.randint(1, len(self.layout)), self.random.random() < 0.5
        self.save_step(last := steps[-1] + 10, count, is_cut)
        began = self.run.record.created
        for step in range(10, last + 30, 10):
            live = self.random.choice(list(LAYOUTS.values()))  # of a run that shares the folder
            self.others |= {self.write(name.format(o="theirs", s=step), began + step) for _, name in live}
            # An earlier run of the same script may have left what would complete the last step.
            for _, name in self.layout if self.random.random() < 0.5 else ():
                if not (self.folder / name.format(o="ours", s=step)).exists():
                    self.others.add(self.write(name.format(o="ours", s=step), began - 9999))
        self.others |= {self.write(name, began - 9999) for name in ("vit_base_patch16_224.pth", "final.pt")}
        self.attempt.conclude(End(RunState.FAILED))
        return [*steps, last] if count == len(self.layout) and not is_cut else steps


@pytest.mark.slow
def test_pruning_and_resuming_over_layouts_owners_and_kills(tmp_path):
    async def check(fleet, seed):
        scene = Scene(tmp_path / str(seed), seed)
        whole, count = scene.play(), scene.random.randint(0, 3)
        linked = scene.random.choice(whole)
        (scene.folder / "best").symlink_to(scene.sets[linked][0])
        listing = await list_snapshots(scene.run, fleet)
        assert newest_resumable(scene.run, listing).step == whole[-1], seed
        assert (await prune(scene.run, fleet, plan_pruning(scene.run, listing, count))).problems == [], seed
        assert [path for path in scene.others if not path.exists()] == [], seed
        staying = {*sorted(whole, key=scene.losses.get)[:count], whole[-1], linked}
        for step in whole:
            assert {path.exists() for path in scene.sets[step]} == {step in staying}, (seed, step)

    async def main():
        async with Fleet(make_transport("asyncssh")) as fleet:
            for seed in range(SEEDS):
                await check(fleet, seed)

    asyncio.run(main())
