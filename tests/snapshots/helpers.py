"""Snapshots, and jobs that save them."""

import asyncio
import os
import zipfile
from pathlib import Path

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports.choose import make_transport
from rankwatch.external.following.sources import HERE, HostLog
from rankwatch.external.snapshots import snapshots_of_logs
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader

SCRIPT = Path(__file__).with_name("saving.py")
LOSSES = {10: 0.9, 20: 0.2, 30: 0.3, 40: 0.6, 50: 0.7}


def train(rankwatch, words, *options, hosts="n1"):
    return rankwatch.json("run", "-H", hosts, *options, "--", "python3", SCRIPT, *words.split(), check=False)


def log(rankwatch, rank=0):
    return rankwatch("logs", "last", "--rank", rank).stdout


def save(path, step=0, payload=b"."):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", payload)
    os.utime(path, (1e9 + step, 1e9 + step))


def log_of(folder, name="m_{}.pt"):
    return "".join(f"step {n} val_loss={v}\nsaved checkpoint to {folder}/{name.format(n)}\n" for n, v in LOSSES.items())


def save_all(folder):
    for step in LOSSES:
        save(folder / f"m_{step}.pt", step)
    return folder


def with_source(text, action, folder=None):
    async def main():
        reader = LogReader(log_formats(None, []))
        reader.feed(text.encode())
        async with Fleet(make_transport("asyncssh")) as fleet:
            source = snapshots_of_logs(fleet, lambda: [HostLog(HERE, "train.log", None, reader)], folder)
            await source.look()
            return await action(source)

    return asyncio.run(main())


def pruned(text, count, folder=None, meanwhile=lambda: None):
    async def action(source):
        plan = source.plan_pruning(count)
        meanwhile()
        return (await source.prune(plan)).problems

    return with_source(text, action, folder)


def states(folder, text=""):
    """The state of each snapshot that a log names or the folder holds, by its path from there."""

    async def action(source):
        return {os.path.relpath(one.path, folder): one.state for one in source.report().snapshots}

    return with_source(text, action, str(folder))
