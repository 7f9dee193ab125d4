"""What the demo does in either framework: its sizes, its flags, its pace and its faults.

The steps are always the same. Sleeps stretch them to --seconds, so that the demo uses little CPU.
"""

import argparse
import os
import random
import time
from typing import List

STEPS, SNAPSHOT_EVERY = 320, 20
BATCH, FEATURES, HIDDEN, CLASSES, TRAIN_SAMPLES = 32, 20, 256, 4, 200
WRONG_LABELS = 0.2  # learning these by heart is what makes the test loss rise
LEARNING_RATE, MOMENTUM = 0.012, 0.9
# Shares of a step's time.
READ, FORWARD, BACKWARD, STRAGGLE = 0.2, 0.3, 0.45, 0.5
RANK = int(os.environ.get("RANK", "0"))


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Also gives `pace`, a step's seconds, and `log_every`, in steps."""
    parser.add_argument("--seconds", type=float, default=60, help="about how long to train")
    parser.add_argument("--snapshot-dir", help="where rank 0 saves snapshots")
    parser.add_argument("--fault", choices=["hang", "crash", "straggler"], help="what goes wrong on rank 1")
    args = parser.parse_args()
    if os.environ.get("RANKWATCH_ATTEMPT", "1") != "1":
        args.fault = None
    args.pace = args.seconds / STEPS / (1 + STRAGGLE * (args.fault == "straggler"))
    args.log_every = max(1, round(0.3 / args.pace))
    return args


def load_batch(step: int, args: argparse.Namespace) -> List[int]:
    """The samples of a step, by number. This is where rank 1 goes wrong, once there is a snapshot."""
    fault = args.fault if RANK == 1 and step > SNAPSHOT_EVERY else None
    if step == STEPS // 3:
        if fault == "crash":
            raise OSError(f"cannot read the batch of step {step} (the demo's --fault crash)")
        while fault == "hang":
            time.sleep(3600)
    time.sleep(args.pace * (READ + STRAGGLE * (fault == "straggler")))
    return random.Random(RANK * STEPS + step).choices(range(TRAIN_SAMPLES), k=BATCH)
