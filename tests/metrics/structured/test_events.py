"""The samples were written by PyTorch's SummaryWriter and by TensorBoard's own Writer."""

import math
import random
from pathlib import Path
from unittest import mock

import pytest

from rankwatch.metrics.history import History
from rankwatch.metrics.log_files import joined_series, read_log_files
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.structured.scalars import Scalars
from rankwatch.metrics.thinning import thin
from tests.metrics.structured.made import events, points, purge, read, record, scalar

SAMPLES = Path(__file__).parent / "samples"
HALVES = [(1, 0.5), (2, 0.25), (3, 0.125)]


@pytest.mark.parametrize("piece", [1, 13, 1 << 20])
def test_scalars_in_both_encodings_and_nothing_else(piece):
    assert points(read((SAMPLES / "pytorch.tfevents").read_bytes(), piece=piece)) == {
        "loss": HALVES,
        "test_loss": [(1, 1.5), (2, 1.25), (3, 1.125)],
        "lr": [(1, 0.1), (2, 0.2), (3, 0.1 * 3)],
    }
    assert points(read((SAMPLES / "tensorboard.tfevents").read_bytes(), piece=piece)) == {"loss": HALVES}


def test_a_file_that_is_cut_or_damaged_anywhere_gives_only_true_points():
    data, true = events("loss", range(1, 9)), [(step, step) for step in range(1, 9)]
    size, chance = len(data) // 8, random.Random(1)
    for end in range(size, len(data)):
        reader = read(data[:end])
        assert (points(reader), reader.scalars.problem) == ({"loss": true[: end // size]}, "")
        damaged = bytearray(data)
        damaged[end] ^= 1 << chance.randrange(8)
        reader = read(bytes(damaged))
        assert set(points(reader)["loss"]) < set(true)
        assert "damaged" in reader.scalars.problem


def test_a_huge_record_is_passed_over():
    data = scalar("loss", 1, 1) + record(1, bytes(17 << 20)) + scalar("loss", 2, 2)
    assert points(read(data)) == {"loss": [(1, 1), (2, 2)]}


def test_a_restart_keeps_its_own_steps_unless_it_purges():
    first, again = events("loss", (1, 2, 3)), events("loss", (2, 3, 4), lambda step: step / 2)
    reader = read(first + again)
    assert points(reader)["loss"] == [(1, 1), (2, 2), (3, 3), (2, 1), (3, 1.5), (4, 2)]
    assert History([[reader]]).line("loss").xs.tolist() == [1, 2, 3, 2, 3, 4]
    assert points(read(first + purge(2) + again))["loss"] == [(1, 1), (2, 1), (3, 1.5), (4, 2)]


@pytest.mark.parametrize("seed", range(4))
def test_reading_by_columns_agrees_with_reading_by_records(seed, monkeypatch):
    chance, step, parts = random.Random(seed), 0, [(SAMPLES / "pytorch.tfevents").read_bytes()]
    for _ in range(8000):
        step = max(0, step + chance.choices([0, 1, 5000, 1 << 30, -9000], [50, 50, 5, 0.1, 1])[0])
        tag, value = chance.choice(["loss", "val_loss", "lr", "x" * 200]), chance.choice([0.5, 2.25, math.nan])
        parts.append(scalar(tag, value, step, at=chance.choice([0, step + 0.5])))
        if chance.random() < 0.001:
            parts.append(chance.choice([purge(step - step % 7), record(step, b"\xff"), scalar("lr", 1, 1 << 60)]))

    def found():
        reader = read(b"".join(parts))
        columns = [repr((one.name, one.values, one.steps, one.epochs, one.times)) for one in reader.series.values()]
        return columns, reader.step, reader.progress, reader.scalars.problem

    by_records = found()
    monkeypatch.setattr("rankwatch.metrics.structured.events._MANY_RECORDS", 1)
    with mock.patch.object(Scalars, "extend", autospec=True, side_effect=Scalars.extend) as extend:
        assert found() == by_records
    assert extend.called


def test_thinning_keeps_both_sides_of_a_restart():
    (series,) = read(events("loss", range(3000)) + events("loss", range(3000), lambda step: -step)).series.values()
    thin(series, 240)
    assert sum(value > 0 for value in series.values) > 15
    assert sum(-2900 < value < 0 for value in series.values) > 15


def in_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(data)
    found = joined_series(read_log_files([str(folder)], log_formats()))
    return {(series.name, str(Path(series.source).relative_to(folder))): list(series.values) for series in found}


def test_names_are_settled_over_all_the_files_of_a_run(tmp_path):
    files = {"events.out.tfevents.9.a": events("val_loss", (1, 2)), "events.out.tfevents.10.a": events("val_loss", [3])}
    found = in_folder(tmp_path, files | {"events.out.tfevents.11.a": events("test_loss", [4])})
    assert found == {("test_loss", "."): [1, 2, 3], ("test_set_loss", "."): [4]}


def test_folders_say_the_phase_and_keep_experiments_apart(tmp_path):
    tags = {"a/train": "epoch_loss", "a/validation": "epoch_loss", "b": "loss", "test": "loss", "Loss_val": "Loss"}
    files = {f"{folder}/1.tfevents": events(tag, [step]) for step, (folder, tag) in enumerate(tags.items())}
    assert in_folder(tmp_path, files) == {
        ("loss", "a"): [0],
        ("test_loss", "a"): [1],
        ("loss", "b/1.tfevents"): [2],
        ("loss", "test/1.tfevents"): [3],
        ("test_loss", "Loss_val/1.tfevents"): [4],
    }
