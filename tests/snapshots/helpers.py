"""Snapshots, and jobs that save them."""

import os
import zipfile
from pathlib import Path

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
