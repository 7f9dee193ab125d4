"""Fit a logistic regression. It overfits in the end, so the best snapshot need not be the last."""

import argparse
import json
import math
import pickle
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("snapshots", type=Path)
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--steps", type=int, required=True)
args = parser.parse_args()
train, test = (json.loads((args.data / f"{name}.json").read_text()) for name in ("train", "test"))
weights = [0.0] * len(train[0][0])


def chance(point):
    return 0.5 + 0.499999 * math.tanh(sum(w * point[at] for at, w in enumerate(weights)) / 2)


def loss(rows):
    return -sum(math.log(chance(point) if label else 1 - chance(point)) for point, label in rows) / len(rows)


random.seed(0)
for step in range(1, args.steps + 1):
    batch = random.sample(train, 8)
    for point, label in batch:
        change = args.lr * (label - chance(point)) / len(batch)
        weights = [w + change * point[at] for at, w in enumerate(weights)]
    if step % 10 == 0:
        print(f"step {step} loss={loss(batch):.4f}")
    if step % 100 == 0:
        print(f"step {step} test_loss={loss(test):.4f}")
        path = args.snapshots / f"step-{step}.ckpt"
        path.write_bytes(pickle.dumps({"step": step, "weights": weights}))
        print(f"saved checkpoint to {path}")
