"""Tables and JSON."""

import json
import math
import pickle
import random

import pytest

from tests.metrics.structured.made import points, read

TABLE = "step,train_loss,val_loss\n1000,0.5,\n2000,0.25,0.375\n"
READ = {"loss": [(1000, 0.5), (2000, 0.25)], "test_loss": [(2000, 0.375)]}
SAVED = {
    "plain": TABLE,
    "CRLF and blank lines": TABLE.replace("\n", "\r\n\r\n"),
    "CR": TABLE.replace("\n", "\r"),
    "no last newline": TABLE.strip(),
    "padded": TABLE.replace(",", "  ,    "),
    "tabs": TABLE.replace(",", "\t"),
    "German": "step;train_loss;val_loss\n1.000;0,5;\n2.000;0,25;0,375\n",
    "quoted": '"step","train_loss","val_loss"\n"1,000","0.5",""\n"2,000","0.25","0.375"\n',
    "a title": f"My run,,\n,,\n{TABLE}",
    "an index": ",step,train_loss,val_loss\n0,1000,0.5,\n1,2000,0.25,0.375\n",
    "a new header": "step,train_loss\n1000,0.5\nval_loss,step,train_loss\n0.375,2000,0.25\n",
    "a note of two lines": 'step,note,train_loss,val_loss\n1000,,0.5,\n2000,"a,\nb",0.25,0.375\n',
    "tensors": TABLE.replace("0.25", "\"tensor(0.2500, device='cuda:0')\""),
    "a value in each row": "tag,step,value\ntrain/loss,1000,0.5\ntrain/loss,2000,0.25\nval/loss,2000,0.375\n",
    "a phase in each row": "step,split,loss\n1000,train,0.5\n2000,train,0.25\n2000,val,0.375\n",
    "Markdown": "| step | train_loss | val_loss |\n|---|---|---|\n| 1000 | 0.5 | - |\n| 2000 | 0.25 | 0.375 |\n",
    "a cut-off row": TABLE + "3000,0.1",
}


@pytest.mark.parametrize("piece", [1, 7, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form, piece):
    reader = read(SAVED[form], "metrics.csv", piece)
    assert (points(reader), reader.scalars.problem) == (READ, "")


def test_a_table_is_known_without_its_name_but_a_log_stays_a_log():
    assert points(read(TABLE)) == READ
    assert points(read("# epoch  loss\n  1  0.5\n  2  0.25\n")) == {"loss": [(1, 0.5), (2, 0.25)]}
    assert read("epoch loss\n1 0.5\nSaved checkpoint to out/model_1.pt\n").snapshots
    assert points(read(TABLE, "metrics.csv", patterns=[r"(?P<step>\d+),(?P<mine>[\d.]+),"])) == {"mine": READ["loss"]}


@pytest.mark.parametrize("row", ["3000,0.1,0.22000,0.3,0.4", "3000,oops,", "mean,0.375,0.375"])
def test_a_bad_row_is_named_and_gives_nothing(row):
    reader = read(f"{TABLE}{row}\n", "metrics.csv")
    assert points(reader) == READ
    assert reader.scalars.problem.startswith("metrics.csv was read in part: line 4 has")


def test_ultralytics_has_the_sum_of_its_parts_for_a_loss():
    header = "  epoch, train/box_loss, train/cls_loss, metrics/mAP50(B), val/box_loss, val/cls_loss\n"
    found = points(read(header + "1,1,2,0,0,0\n2,0.5,1,0.3,2,3\n"))
    assert (found["loss"], found["test_loss"]) == ([(1, 3), (2, 1.5)], [(2, 5)])


def test_a_trainers_state():
    closing = {"step": 20, "train_loss": 0.9, "train_runtime": 3, "train_samples_per_second": 8}
    history = [{"loss": 1, "step": 10}, {"loss": math.inf, "step": 20}, {"eval_loss": 0.7, "step": 20}, closing]
    state = {"best_model_checkpoint": "out/checkpoint-20", "log_history": history, "max_steps": 80, "save_steps": 5}
    for text in (json.dumps(state), "// kept by hand\n" + json.dumps(state, indent=2)):
        reader = read(text, piece=50)
        common = {name: found for name, found in points(reader).items() if not name.startswith("train_")}
        assert common == {"loss": [(10, 1), (20, math.inf)], "test_loss": [(20, 0.7)]}
        assert (reader.total_steps, [(one.path, one.step) for one in reader.snapshots]) == (
            80,
            [("out/checkpoint-20", 20)],
        )
        cut = read(text[:-20])
        assert (points(cut), "is cut off" in cut.scalars.problem) == ({}, True)


def test_json_lines_with_a_repeated_line_and_a_closing_history():
    rows = [{"loss": 0.5, "global_step/max_steps": "5/100"}] * 2 + [{"eval": {"loss": "0.7"}, "step": 5}]
    rows.append({"best_model_checkpoint": "out/checkpoint-5", "log_history": [{"loss": 9, "step": 1}]})
    reader = read("".join(json.dumps(row) + "\n" for row in rows) + '{"loss": 0.', "logging.jsonl", 9)
    assert points(reader) == {"loss": [(5, 0.5)], "test_loss": [(5, 0.7)]}
    assert (reader.step, reader.total_steps, reader.snapshots[0].step, reader.scalars.problem) == (5, 100, 5, "")


def test_seconds_for_a_step_give_a_speed():
    reader = read('{"global_step/max_steps": "5/9", "train_speed(s/it)": 4.0}\n', "logging.jsonl")
    assert points(reader)["speed"] == [(5, 0.25)]


def test_binary_files_are_refused_and_a_log_with_zeros_is_not():
    assert read(pickle.dumps({"loss": "loss=0.5\n"}), "a.pkl").refusal.startswith("a.pkl is a pickle")
    chance = random.Random(2)
    for _ in range(50):
        reader = read(chance.randbytes(500) + b"\nloss=0.5\n")
        assert (bool(reader.refusal), points(reader)) == (True, {})
    assert points(read(bytes(5000) + b"\n\x1b[1mstep 1 loss=0.5\x07\n")) == {"loss": [(1, 0.5)]}


def test_no_mangled_file_raises():
    chance = random.Random(3)
    marks = ['"', ",", ";", "\n", "\r", "\0", "{", "}", "[", "nan", "1e999", "-", " ", "rank", "step", "null", "/"]
    sound = [*SAVED.values(), '{"step": 1, "rank": 2, "loss": 3, "max_steps": 4}\n' * 3, '[{"step": 1, "loss": 2}]']
    for _ in range(1500):
        text = chance.choice(sound)
        for _ in range(3):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(marks) + text[at + chance.randrange(3) :]
        reader = read(text, "a.json" if text.startswith(("{", "[")) else "a.csv")
        assert all(series.values for series in reader.series.values())
