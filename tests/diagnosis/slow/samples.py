"""Made-up samples of a job with steps of 100 ms, for causes that cannot be had for real."""

from rankwatch.backends.protocol.time_use import HostSample, RankSample, SampledStack, Totals
from rankwatch.diagnosis.slow.report import compare
from rankwatch.metrics.probe.records import Work
from rankwatch.structs import replace

TORCH = "/venv/lib/python3.11/site-packages/torch/"
MAIN = ("<module>", "/job/train.py", 90)
STACKS = {
    "forward": ("work", [("forward", TORCH + "nn/modules/linear.py", 125), ("forward", "/job/model.py", 12)]),
    "decode": ("work", [("decode", "/job/data.py", 16), ("fetch", TORCH + "utils/data/_utils/fetch.py", 52)]),
    "workers": ("work", [("_get_data", TORCH + "utils/data/dataloader.py", 1400), ("train", "/job/train.py", 28)]),
    "log": ("work", [("<listcomp>", "/job/train.py", 8), ("log", "/job/train.py", 8)]),
    "save": ("aside", [("save", TORCH + "serialization.py", 900), ("train", "/job/train.py", 40)]),
    "wait": ("wait", [("backward", TORCH + "autograd/__init__.py", 300), ("train", "/job/train.py", 31)]),
}


def rank(number, forward=0.4, queued=0.0, cpu=0.3, fields=None, **shares):
    """The rest of its time is waiting."""
    shares = {"forward": forward, **shares}
    shares["wait"] = max(0, 1 - sum(shares.values()))
    frames = list(dict.fromkeys([MAIN, *(frame for name in shares for frame in STACKS[name][1])]))
    stacks = [
        SampledStack(STACKS[name][0], 5 * share, tuple(map(frames.index, [*STACKS[name][1], MAIN])))
        for name, share in shares.items()
    ]
    whole = Totals(500, 5, 5 * shares["wait"], 5 * shares.get("save", 0), 5 * cpu, 5 * queued)
    half = Totals(250, 2.5, whole.wait_s / 2, whole.aside_s / 2)
    sample = RankSample(number, whole, half, 50, 0.1, tuple(frames), tuple(stacks), input_size=100, cpus=(0, 1))
    return replace(sample, **(fields or {}))


def report(*odd, ranks=4, slowdown=None, **host):
    """Two ranks on each host. Those that are not given are ordinary."""
    samples = {number: rank(number) for number in range(ranks)} | {sample.rank: sample for sample in odd}
    hosts = [
        (f"n{1 + first // 2}", HostSample(tuple(samples[at] for at in (first, first + 1) if at < ranks), **host))
        for first in range(0, ranks, 2)
    ]
    return compare(hosts, ranks, 5, slowdown)


def records(steps_s, wait=0.1, aside=0.0):
    """One for each two seconds."""
    step, made = 0, []
    for at, step_s in enumerate(steps_s):
        step += max(1, round(2 / step_s))
        made.append(Work(2.0 * at, 1, step, step_s, 40, 2, 2 * wait, 2 * aside))
    return made
