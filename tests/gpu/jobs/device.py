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
