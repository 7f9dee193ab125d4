"""What the jobs do differently on a GPU."""

import time

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
BACKEND = "nccl" if ON_GPU else "gloo"
_CYCLES_A_SECOND = 1.9e9


def keep_gpu_busy(seconds):
    """Queues one kernel that takes about so long, and returns at once."""
    if ON_GPU:
        torch.cuda._sleep(int(seconds * _CYCLES_A_SECOND))
    else:
        time.sleep(seconds)


def sleep_until_gpu_is_done():
    """Unlike most waits for a GPU, this does not spin."""
    if ON_GPU:
        event = torch.cuda.Event(blocking=True)
        event.record()
        event.synchronize()


def capture(step, warm_ups, pause_s=0):
    """A CUDA graph of one call of `step`. PyTorch wants the calls that warm it up on a side stream."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(warm_ups):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
        time.sleep(pause_s)
    return graph
