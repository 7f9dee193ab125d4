"""Text that is no training log gives no series with a common name."""

import json
import pprint
import random

import pytest

from rankwatch.metrics.names import COMMON
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.formats import LONGEST_LINE, SHAPE, Formats
from tests.metrics.parsing.sampled import SAMPLES, read

SUBJECTS = ["the company", "our team", "this bridge", "the old engine", "a second survey", "her method"]
CLAIMS = [
    "reported a loss of {x} million",
    "had a net loss of {x} in that year",
    "reached a speed of {n} km/h",
    "kept its speed {n} days in a row",
    "claims an accuracy of {x} percent",
    "saw {n}% packet loss",
    "took step {n} of the plan without any loss",
    "passed the test {n} times",
    "put the hearing loss at {x} decibels",
    "says that the loss was {x} times as large",
    "raised the throughput by {n} parcels",
    "found the test accuracy {x} points lower",
]
KEYS = ["loss", "val_loss", "accuracy", "speed", "throughput", "loss_weight", "loss_scale", "eval_steps", "step"]
KEYS += ["epoch", "max_iter", "test_size", "lr", "momentum", "top_k", "target_accuracy", "log_interval"]


def common(text):
    return {name: list(series.values) for (name, _), series in read(text).series.items() if name in COMMON}


def prose(chance):
    def clause():
        claim = chance.choice(CLAIMS).format(x=round(chance.uniform(0, 99), 1), n=chance.randrange(200))
        return f"{chance.choice(SUBJECTS)} {claim}"

    sentences = (", and ".join(clause() for _ in range(chance.randint(1, 3))).capitalize() + "." for _ in range(40))
    return "".join(sentence + chance.choice(" \n") for sentence in sentences)


def dump(chance):
    values = [0, 1, 10, 500, 0.1, 0.5, 1.0, 2.5]
    settings = {key: chance.choice(values) for key in chance.sample(KEYS, 8)}
    settings |= {"seed": 1, "optimizer": "adam", "num_workers": 4, "output_dir": "out", "amp": True}
    items = chance.sample(list(settings.items()), len(settings))
    forms = [
        json.dumps(dict(items)),
        json.dumps({"train": dict(items)}, indent=2),
        pprint.pformat(dict(items), sort_dicts=False),
        f"Namespace({', '.join(f'{key}={value!r}' for key, value in items)})",
        " ".join(f"{key}={value}" for key, value in items),
        "python train.py " + " ".join(f"--{key} {value}" for key, value in items),
        "\n".join(f"{key}: {value}" for key, value in items),
        "\n".join(f"{key} = {value}" for key, value in items),
        "\n".join(f"    - {key} : {value}" for key, value in items),
        "\n".join(f"  {key} {'.' * 20} {value}" for key, value in items),
        "\n".join(f"2024-03-04 10:00:00,100 - INFO - {key}: {value}" for key, value in items),
    ]
    return f"{chance.choice(forms)}\n" * chance.randint(1, 3)  # Each rank may print it.


def binary(chance):
    """Random bytes around the names that a binary metrics file holds."""
    names = [b"loss", b"val_loss", b"train/loss", b"accuracy"]
    return b"".join(chance.randbytes(300) + b"\n\x08" + chance.choice(names) + b"\x15" for _ in range(20))


@pytest.mark.parametrize("make", [prose, dump, binary])
def test_no_common_series(make):
    for seed in range(60):
        text = make(random.Random(seed))
        assert common(text) == {}, (seed, text)


def test_a_number_cut_by_the_limit_of_a_line_is_not_read():
    start, end = "step 1 acc=0.5 |", "| loss=123"
    assert common(start + " " * (LONGEST_LINE - len(start + end)) + end + "45.5") == {}


def test_the_quick_search_lets_through_every_line_with_a_result(monkeypatch):
    formats = log_formats()
    lines = [line for sample in SAMPLES for line in sample.log.replace(b"\r", b"\n").splitlines()]
    refused = [line for line in lines if not formats.may_read(line.translate(SHAPE))]
    assert refused
    with monkeypatch.context() as patch:
        patch.setattr(Formats, "may_read", lambda *_: True)
        unguarded = log_formats("general", ["(?P<never>^$never)"])
        assert [line for line in refused if (plan := unguarded.plan(line)) and plan.is_read] == []
