"""Joining test results to snapshots, and ranking them."""

import math

import pytest

from rankwatch.errors import InputError
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.metrics.source import choose_by
from rankwatch.metrics.structured.scalars import Scalars
from rankwatch.snapshots import ranking as snapshots
from rankwatch.snapshots.model import Snapshot
from rankwatch.snapshots.values import Values, named_snapshots
from tests.metrics.parsing.sampled import read
from tests.snapshots.helpers import save, states


def values(logs):
    return {snapshot.path: snapshot.value for snapshot in named_snapshots([read(log) for log in logs], "test_loss")}


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("resnet50_iter_4000.caffemodel.h5", 4000),
        ("resnet-50-0012.params", 12),
        ("run3/checkpoint-500/", 500),
        ("epoch=3-step=1200.ckpt", 1200),
        ("weights.07-0.35.hdf5", 7),
        ("model_2024-03-04_e9.pt", 9),
        ("resnet50.pth", None),
        ("last.ckpt", None),
        ("vit_base_patch16_224.pth", None),
        ("model_rank_3.pt", None),
        ("model_200_rank_3.pt", 200),
        ("model_20240304_101500.pt", None),
        ("model_seed_42.pt", None),
        ("resnet-50.pt", None),
    ],
)
def test_the_step_is_the_number_in_the_name(name, step):
    assert numbers_in(name).shown == step


def test_a_listing_leaves_out_what_is_no_model(tmp_path):
    files = [
        "m_20.pt",
        "m_3.pt",
        "optimizer.pt",
        "n_iter_3.solverstate",
        ".m_30.pt",
        "m_40.tmp.pt",
        "data.npz",
        "a.log",
    ]
    for name in [*files, "checkpoint-10/model.pt", "tmp-checkpoint-50/model.pt", "logs/model.pt"]:
        save(tmp_path / name)
    assert list(states(tmp_path)) == ["m_3.pt", "checkpoint-10", "m_20.pt"]


def test_listed_files_are_joined_by_the_frameworks_numbering():
    log = "Epoch[0] Validation-cross-entropy=0.5\nEpoch[1] Validation-cross-entropy=0.25\n"
    results = Values([read(log)], "test_loss")
    assert [results.of_name(f"net-000{number}.params") for number in (1, 2, 3)] == [0.5, 0.25, None]


def test_a_snapshot_never_takes_the_result_of_a_nearby_step():
    log = "step 100 val_loss=0.5\nstep 150 loss=0.4\nsaved model to m_150.pt\nstep 200 val_loss=0.25\n"
    assert values([log]) == {"m_150.pt": None}


def test_a_path_that_is_saved_again_has_the_later_value():
    first = "step 10 val_loss=0.5\nsaved model to m_10.pt\nstep 20 val_loss=0.25\nsaved model to m_20.pt\n"
    assert values([first, "step 20 val_loss=0.75\nsaved model to m_20.pt\n"]) == {"m_10.pt": 0.5, "m_20.pt": 0.75}


def test_the_best_is_usable_and_a_number_and_the_earlier_on_a_tie():
    unusable = [Snapshot(1, "a", "ok", math.nan), Snapshot(2, "b", "partial", 0.1), Snapshot(3, "c", "missing", 0.1)]
    unusable += [Snapshot(4, "d", "ok"), Snapshot(5, "e", "ok", -math.inf)]
    usable = [Snapshot(8, "later", "ok", 0.3), Snapshot(7, "earlier", "unchecked", 0.3), Snapshot(9, "high", "ok", 0.9)]
    assert snapshots.best(unusable, "test_loss") is None
    assert snapshots.best(unusable + usable, "test_loss").path == "earlier"
    assert snapshots.best(unusable + usable, "test_accuracy").path == "high"


def test_the_lowest_of_10000_losses_has_no_snapshot():
    losses = {step: 1 - step / 20_000 for step in range(1, 10_001)} | {4321: 0.125}
    lines = (
        f"step {n} val_loss={loss:.5f}\n" + f"saved model to m_{n}.pt\n" * (n % 1000 == 0) for n, loss in losses.items()
    )
    logs = [read("".join(lines))]
    found = named_snapshots(logs, "test_loss")
    assert snapshots.best(found, "test_loss") == Snapshot(10_000, "m_10000.pt", value=0.5)
    assert snapshots.remarks(logs, found, "test_loss") == [
        "The lowest test_loss, 0.125 at step 4321, has no snapshot. The best snapshot is 0.375 worse."
    ]


def test_the_series_to_rank_by():
    assert choose_by([read("step 1 val_acc=0.5 val_loss=0.5\n")]) == "test_loss"
    assert choose_by([read("step 1 val_acc=0.5 loss=0.5\n")]) == "test_accuracy"
    assert choose_by([read("step 1 val_bleu=20.5\n")]) == "val_bleu"
    with pytest.raises(InputError, match=r"Did you mean .?test_loss"):
        choose_by([read("step 1 val_loss=0.5\n")], "test-loss")


def test_a_series_may_be_named_as_the_job_logged_it():
    scalars = Scalars("probe", 0)
    scalars.add("val_loss", 0.5, 1, 0, 0)
    assert choose_by([scalars], "val_loss") == "test_loss"
