"""Kills the job that imports it at a seeded moment, and says which steps the disks hold whole when it starts.

KILLS lists one moment for each attempt, as RANK:STEP:FILES:SECONDS. The rank is killed SECONDS after the save of STEP
has put FILES files on its disk, or has begun if that is 0. DISKS lists the working folders of all hosts.
"""

import glob
import json
import os
import re
import signal
import threading
import time
import zipfile

RANK, ATTEMPT = int(os.environ["RANK"]), int(os.environ["RANKWATCH_ATTEMPT"])


def _files_of(pattern, step):
    found = glob.glob(pattern.format(step))
    return [
        file
        for path in found
        for file in ([os.path.join(path, name) for name in os.listdir(path)] if os.path.isdir(path) else [path])
    ]


def _can_be_read(path):
    try:
        if path.endswith(".json"):
            with open(path) as file:
                json.load(file)
        return not path.endswith((".pt", ".pth", ".ckpt")) or zipfile.ZipFile(path).testzip() is None
    except (ValueError, zipfile.BadZipFile):
        return False


def _newest_whole(pattern, marker):
    for step in range(200, 0, -1):
        files = [file for disk in os.environ["DISKS"].split() for file in _files_of(f"{disk}/{pattern}", step)]
        if any(re.search(marker, file) for file in files) and all(map(_can_be_read, files)):
            return step
    return 0


def _kill_when(pattern, step, files, seconds):
    while not glob.glob(pattern.format(step)) or len(_files_of(pattern, step)) < files:
        time.sleep(0.0005)
    time.sleep(seconds)
    os.kill(os.getpid(), signal.SIGKILL)


def begin(pattern, marker):
    """`pattern` is a glob of a step's snapshot, and `marker` matches the file that its writer finishes last."""
    if RANK == 0:
        print("newest whole:", _newest_whole(pattern, marker))
    for kill in os.environ["KILLS"].split()[ATTEMPT - 1 : ATTEMPT]:
        rank, step, files, seconds = kill.split(":")
        if int(rank) == RANK:
            threading.Thread(target=_kill_when, args=(pattern, step, int(files), float(seconds)), daemon=True).start()
