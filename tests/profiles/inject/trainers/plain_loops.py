"""Loops of PyTorch's that print nothing. Each runs in a fork of its own, as rank N for the N-th name given."""

import multiprocessing
import os
import sys

import torch
from torch.utils.data import DataLoader

BATCHES = 12


def train(model, step, workers=0, context=None):
    for index, batch in enumerate(
        DataLoader(torch.randn(BATCHES, 4), num_workers=workers, multiprocessing_context=context)
    ):
        model(batch).square().mean().backward()
        step(index)


def one_optimizer(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    train(model, lambda index: optimizer.step())


def accumulation(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    train(model, lambda index: index % 4 == 3 and optimizer.step())


def uneven_optimizers(model):
    critic, generator = (torch.optim.SGD([weight], 0.1) for weight in model.parameters())
    train(model, lambda index: (critic.step(), index % 3 == 0 and generator.step()))


def subclass(model):
    class Mine(torch.optim.SGD):
        def step(self):
            super().step()

    torch.optim.SGD(model.parameters(), 0.1)  # This makes PyTorch run the hooks in the base class too.
    optimizer = Mine(model.parameters(), 0.1)
    train(model, lambda index: optimizer.step())


def new_optimizer_each_step(model):
    train(model, lambda index: torch.optim.SGD(model.parameters(), 0.1).step())


def resumed(model):
    optimizer = torch.optim.Adam(model.parameters())
    for weight in model.parameters():
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": torch.tensor(500.0), **moments}
    train(model, lambda index: optimizer.step())


def forked_loader(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        train(model, lambda index: optimizer.step(), 1, "fork")


def spawned_loader(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    train(model, lambda index: optimizer.step(), 1, "spawn")


def compiled(model):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.print_readable(print_output=False))
        return graph.forward

    optimizer = torch.optim.Adam(model.parameters())
    step = torch.compile(lambda: optimizer.step(), backend=backend)
    train(torch.compile(model, backend=backend, fullgraph=True), lambda index: step())
    print(len(graphs), "graphs;", sum("rankwatch_" in graph for graph in graphs), "with ours")


def with_accelerate(model):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    optimizer, data = torch.optim.Adam(model.parameters()), DataLoader(torch.randn(BATCHES, 4))
    model, optimizer, data = accelerator.prepare(model, optimizer, data)
    for batch in data:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).square().mean())
            optimizer.step()


def graphed(model):
    """With a stand-in for a CUDA graph. tests/gpu has the real one."""
    from rankwatch_steps_torch import follow_graphs

    class Graph:
        def capture_begin(self, pool=None):
            torch.cuda.is_current_stream_capturing = lambda: True

        def capture_end(self):
            torch.cuda.is_current_stream_capturing = lambda: False

        def replay(self):
            pass

    follow_graphs(Graph)
    optimizer, forward, step = torch.optim.SGD(model.parameters(), 0.1), Graph(), Graph()
    optimizer.step()
    for graph, work in ((forward, lambda: model(torch.ones(4))), (step, optimizer.step)):
        graph.capture_begin(pool=None)
        work()
        graph.capture_end()
    for _ in range(BATCHES):
        forward.replay()
        step.replay()


def run(rank, name):
    os.environ["RANK"] = str(rank)
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    globals()[name](model)
    torch.save(model.state_dict(), f"{name}.pt")


if __name__ == "__main__":
    torch.optim.SGD([torch.zeros(1)], 0.1)  # What this imports is slow, and the forks can share it.
    for rank, name in enumerate(sys.argv[1:]):
        child = multiprocessing.get_context("fork").Process(target=run, args=(rank, name))
        child.start()
        child.join()
        assert child.exitcode == 0, name
