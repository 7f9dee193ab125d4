"""The demo's training program for PyTorch: a small network that learns, then overfits, with DDP over gloo.

The steps are always the same. Sleeps stretch them to --seconds, so that the demo uses little CPU.
"""

import argparse
import os
import time
from typing import Any, Iterator, Tuple

import torch
import torch.distributed as dist

STEPS, SNAPSHOT_EVERY = 320, 20
BATCH, FEATURES, HIDDEN, CLASSES, TRAIN_SAMPLES, TEST_SAMPLES = 32, 20, 256, 4, 200, 2000
WRONG_LABELS = 0.2  # learning these by heart is what makes the test loss rise
# Shares of a step's time.
READ, FORWARD, BACKWARD, STRAGGLE = 0.2, 0.3, 0.45, 0.5
RANK = int(os.environ.get("RANK", "0"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="about how long to train")
    parser.add_argument("--snapshot-dir", help="where rank 0 saves snapshots")
    parser.add_argument("--fault", choices=["hang", "crash", "straggler"], help="what goes wrong on rank 1")
    args = parser.parse_args()
    if os.environ.get("RANKWATCH_ATTEMPT", "1") != "1":
        args.fault = None
    args.pace = args.seconds / STEPS / (1 + STRAGGLE * (args.fault == "straggler"))
    return args


def make_data() -> Tuple[Any, Any]:
    torch.manual_seed(1)
    inputs = torch.randn(TRAIN_SAMPLES + TEST_SAMPLES, FEATURES)
    labels = (inputs @ torch.randn(FEATURES, CLASSES)).argmax(1)
    wrong = torch.rand(len(labels)) < WRONG_LABELS
    labels[wrong] = torch.randint(CLASSES, labels.shape)[wrong]
    return (inputs[:TRAIN_SAMPLES], labels[:TRAIN_SAMPLES]), (inputs[TRAIN_SAMPLES:], labels[TRAIN_SAMPLES:])


def load_batch(data: Any, step: int, args: argparse.Namespace) -> Tuple[Any, Any]:
    fault = args.fault if RANK == 1 and step > SNAPSHOT_EVERY else None  # after the first snapshot
    if step == STEPS // 3:
        if fault == "crash":
            raise OSError(f"cannot read the batch of step {step} (the demo's --fault crash)")
        while fault == "hang":
            time.sleep(3600)
    time.sleep(args.pace * (READ + STRAGGLE * (fault == "straggler")))
    chosen = torch.randint(TRAIN_SAMPLES, (BATCH,), generator=torch.Generator().manual_seed(RANK * STEPS + step))
    return data[0][chosen], data[1][chosen]


class Batches(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, data: Any, first_step: int, args: argparse.Namespace) -> None:
        self.data, self.first_step, self.args = data, first_step, args

    def __iter__(self) -> Iterator[Tuple[Any, Any]]:
        for step in range(self.first_step, STEPS + 1):
            yield load_batch(self.data, step, self.args)


def resume(network: Any) -> int:
    """The steps already done. Only rank 0 needs the file: DDP hands its weights to the others."""
    done = torch.zeros(1, dtype=torch.long)
    path = os.environ.get("RANKWATCH_SNAPSHOT")
    if path and RANK == 0:
        snapshot = torch.load(path)
        network.load_state_dict(snapshot["model"])
        done += snapshot["step"]
        print(f"resumed from {path}", flush=True)
    dist.broadcast(done, 0)
    return int(done)


def test_and_save(network: Any, data: Any, step: int, folder: str) -> None:
    with torch.no_grad():
        scores = network(data[0])
        loss = torch.nn.functional.cross_entropy(scores, data[1])
        accuracy = (scores.argmax(1) == data[1]).float().mean()
    print(f"step {step} test_loss={loss:.4f} test_accuracy={accuracy:.4f}", flush=True)
    if folder:
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, f"model-{step}.pt")
        torch.save({"step": step, "model": network.state_dict()}, path)
        print(f"saved snapshot {path}", flush=True)


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    train, test = make_data()
    nn = torch.nn
    network = nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))
    done = resume(network)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.012, momentum=0.9)
    log_every = min(SNAPSHOT_EVERY, max(1, round(0.3 / args.pace)))
    losses, logged_at = [], time.monotonic()
    loader = torch.utils.data.DataLoader(Batches(train, done + 1, args), batch_size=None)
    for step, (inputs, labels) in enumerate(loader, done + 1):
        optimizer.zero_grad()
        scores = model(inputs)
        time.sleep(args.pace * FORWARD)
        scores.register_hook(lambda gradient: time.sleep(args.pace * BACKWARD))
        loss = nn.functional.cross_entropy(scores, labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % log_every == 0:
            now = time.monotonic()
            speed = len(losses) * BATCH / (now - logged_at)
            print(f"step {step} loss={sum(losses) / len(losses):.4f} speed={speed:.1f} samples/s", flush=True)
            losses, logged_at = [], now
        if step % SNAPSHOT_EVERY == 0 and RANK == 0:
            test_and_save(network, test, step, args.snapshot_dir)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
