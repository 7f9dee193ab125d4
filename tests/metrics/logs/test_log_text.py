import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from rankwatch.metrics.logs.log_text import FileText, MergedText
from rankwatch.metrics.parsing.formats import LONGEST_LINE
from rankwatch.store.attempt import ORDER_RECORD


def texts(lines):
    return [line.text for line in lines]


def log(folder, data):
    (folder / "log").write_bytes(data)
    return FileText(folder / "log")


def never():
    return False


def paged_backwards(source):
    lines, position = [], None
    while page := source.before(position, 3):
        lines, position = page + lines, page[0].position
    return lines


@given(st.lists(st.sampled_from([0, 1, 80, 30_000, 65_535, 65_536, 140_000]), max_size=8))
def test_lines_of_any_length_read_the_same_in_both_directions(lengths):
    lines = [chr(97 + n) * length for n, length in enumerate(lengths)]
    with tempfile.TemporaryDirectory() as folder:
        source = log(Path(folder), "".join(line + "\n" for line in lines).encode())
        forwards = source.after(0, 99)
        assert texts(forwards) == [line[:LONGEST_LINE] + "…" * (len(line) > LONGEST_LINE) for line in lines]
        assert paged_backwards(source) == forwards


def test_a_line_shows_its_last_redraw_and_no_control_code(tmp_path):
    source = log(tmp_path, b"10%\r55%\r100%\r\n\x1b[31mred\x1b[0m\x1bc\x07 \xff\nunfinished")
    assert texts(source.before(None, 9)) == ["100%", "red \ufffd", "unfinished"]


def test_the_end_of_a_huge_log_is_read_without_the_rest(tmp_path, monkeypatch):
    with (tmp_path / "log").open("wb") as file:
        file.seek(2 << 30)
        file.write(b"a line\n" * 20_000)
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, at: sizes.append(size) or pread(fd, size, at))
    assert texts(FileText(tmp_path / "log").before(None, 50)) == ["a line"] * 50
    assert 0 < sum(sizes) < 1 << 20


def test_search_sees_what_is_shown_with_smart_case_and_can_be_cancelled(tmp_path):
    source = log(tmp_path, b"Lo\x1b[1mss 1\n" + b"other\n" * 30_000 + b"loss 2\n")
    assert source.find("loss", None, True, never).text == "loss 2"
    assert source.find("Loss", None, True, never).text == "Loss 1"
    assert source.find("l.ss", 0, False, never) is None
    assert source.find("loss", 0, False, lambda: True) is None


def test_truncation_starts_a_new_generation_and_a_missing_file_is_empty(tmp_path):
    source = log(tmp_path, b"one\ntwo\n")
    first = source.revision()
    (tmp_path / "log").write_bytes(b"new\n")
    assert source.revision().generation != first.generation
    (tmp_path / "log").unlink()
    assert source.before(None, 5) == []


@given(st.lists(st.tuples(st.integers(0, 2), st.text("ab\n", min_size=1, max_size=9)), max_size=20))
def test_merged_lines_come_once_in_the_order_they_were_finished(chunks):
    logs, pending, order, expected = [""] * 3, [""] * 3, b"", []
    for process, text in chunks:
        order += ORDER_RECORD.pack(process, len(text), len(logs[process]), 0.0)
        logs[process] += text
        *finished, pending[process] = (pending[process] + text).split("\n")
        expected += [(str(process), line) for line in finished]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "order").write_bytes(order + b"torn")
        for process, text in enumerate(logs):
            (folder / str(process)).write_text(text)
        source = MergedText(folder / "order", [(str(n), folder / str(n)) for n in range(3)])
        forwards = source.after(0, 999)
        assert [(line.label, line.text) for line in forwards] == expected
        assert paged_backwards(source) == forwards
