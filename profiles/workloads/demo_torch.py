"""The demo's training program for PyTorch: a small network that learns, then overfits, with DDP over gloo."""

import argparse
import os
import time
from typing import Iterator, Tuple

import demo_common as demo
import torch
import torch.distributed as dist

TEST_SAMPLES = 2000
Samples = Tuple[torch.Tensor, torch.Tensor]  # inputs and labels


def make_data() -> Tuple[Samples, Samples]:
    torch.manual_seed(1)
    inputs = torch.randn(demo.TRAIN_SAMPLES + TEST_SAMPLES, demo.FEATURES)
    labels = (inputs @ torch.randn(demo.FEATURES, demo.CLASSES)).argmax(1)
    wrong = torch.rand(len(labels)) < demo.WRONG_LABELS
    labels[wrong] = torch.randint(demo.CLASSES, labels.shape)[wrong]
    cut = demo.TRAIN_SAMPLES
    return (inputs[:cut], labels[:cut]), (inputs[cut:], labels[cut:])


class Batches(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, data: Samples, first_step: int, args: argparse.Namespace) -> None:
        self.data, self.first_step, self.args = data, first_step, args

    def __iter__(self) -> Iterator[Samples]:
        for step in range(self.first_step, demo.STEPS + 1):
            chosen = demo.load_batch(step, self.args)
            yield self.data[0][chosen], self.data[1][chosen]


def resume(network: torch.nn.Module) -> int:
    """The steps already done. Only rank 0 needs the file: DDP hands its weights to the others."""
    done = torch.zeros(1, dtype=torch.long)
    path = os.environ.get("RANKWATCH_SNAPSHOT")
    if path and demo.RANK == 0:
        snapshot = torch.load(path)
        network.load_state_dict(snapshot["model"])
        done += snapshot["step"]
        print(f"resumed from {path}", flush=True)
    dist.broadcast(done, 0)
    return int(done)


def test_and_save(network: torch.nn.Module, data: Samples, step: int, folder: str) -> None:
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
    args = demo.parse_arguments(argparse.ArgumentParser(description=__doc__))
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    train, test = make_data()
    nn = torch.nn
    network = nn.Sequential(nn.Linear(demo.FEATURES, demo.HIDDEN), nn.ReLU(), nn.Linear(demo.HIDDEN, demo.CLASSES))
    done = resume(network)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=demo.LEARNING_RATE, momentum=demo.MOMENTUM)
    log_every = min(demo.SNAPSHOT_EVERY, args.log_every)
    losses, logged_at = [], time.monotonic()
    loader = torch.utils.data.DataLoader(Batches(train, done + 1, args), batch_size=None)
    for step, (inputs, labels) in enumerate(loader, done + 1):
        optimizer.zero_grad()
        scores = model(inputs)
        time.sleep(args.pace * demo.FORWARD)
        scores.register_hook(lambda gradient: time.sleep(args.pace * demo.BACKWARD))
        loss = nn.functional.cross_entropy(scores, labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % log_every == 0:
            now = time.monotonic()
            speed = len(losses) * demo.BATCH / (now - logged_at)
            print(f"step {step} loss={sum(losses) / len(losses):.4f} speed={speed:.1f} samples/s", flush=True)
            losses, logged_at = [], now
        if step % demo.SNAPSHOT_EVERY == 0 and demo.RANK == 0:
            test_and_save(network, test, step, args.snapshot_dir)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
