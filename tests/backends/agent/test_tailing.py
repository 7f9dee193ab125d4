"""Following files through every way of rotating them."""

import gzip
import itertools
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent import tailing


class Watcher:
    def __init__(self, *patterns):
        self.patterns, self.texts, self.marks = list(map(str, patterns)), {}, {}
        self.reconnect()

    def reconnect(self):
        self.session = tailing.Session(self.patterns, self.marks)

    def look(self):
        """Returns all that was ever read, by file name."""
        for _ in range(10):
            self.told, pieces = self.session.poll()
            for report, piece in zip(self.told["logs"], pieces, strict=True):
                name, marks = os.path.basename(report["path"]), self.marks.get(report["path"], [])
                self.texts[name] = self.texts.get(name, "") + piece.decode()
                self.marks[report["path"]] = (marks if report["fresh"] else marks[:-1]) + report["marks"]
        return self.texts


class Writer:
    def __init__(self, path):
        self.path, self.written, self.ticks = path, "", itertools.count(1)
        path.touch()

    def write(self, lines=3, to=None):
        tick = next(self.ticks)
        text = "".join(f"step {tick}.{n} loss=0.5\n" for n in range(lines))
        with (to or self.path).open("a") as log:
            log.write(text)
        os.utime(to or self.path, (tick, tick))
        self.written += text

    def rotate(self, copy=False):
        numbered = sorted(self.path.parent.glob("*.log.*"), key=lambda each: -int(each.suffix[1:]))
        for old in numbered:
            old.rename(old.with_suffix(f".{int(old.suffix[1:]) + 1}"))
        (shutil.copy2 if copy else os.rename)(self.path, f"{self.path}.1")
        self.path.write_text("")
        os.utime(self.path, (tick := next(self.ticks), tick))


@pytest.fixture(autouse=True)
def eager_globs(monkeypatch):
    monkeypatch.setattr(tailing, "_GLOB_EVERY_S", 0)


@pytest.fixture
def log(tmp_path):
    return Writer(tmp_path / "train.log")


@given(
    st.lists(st.sampled_from(["write", "write much", "rename", "copy", "look", "reconnect"]), max_size=25),
    st.sampled_from(["train.log", "train.log*"]),
)
def test_every_byte_comes_once_and_in_order(tmp_path_factory, deeds, pattern):
    log = Writer(tmp_path_factory.mktemp("logs") / "train.log")
    watcher = Watcher(log.path.with_name(pattern))
    log.write()
    watcher.look()
    by_name = {"write": log.write, "write much": lambda: log.write(200), "look": watcher.look}
    by_name |= {"rename": log.rotate, "copy": lambda: log.rotate(copy=True), "reconnect": watcher.reconnect}
    for deed in deeds:
        by_name[deed]()
    log.write()
    watcher.look()
    assert watcher.look() == {"train.log": log.written}


def test_a_file_truncated_and_regrown_past_its_old_size_is_read_from_its_start(log):
    watcher = Watcher(log.path)
    log.write(5)
    watcher.look()
    log.path.write_text("")
    log.write(50)
    assert watcher.look() == {"train.log": log.written}


@pytest.mark.parametrize("away", [os.unlink, lambda path: path.rename(path.with_name("old.log"))])
def test_a_file_that_is_deleted_or_renamed_is_finished_first(log, away):
    watcher = Watcher(log.path.with_name("*.log"))
    log.write()
    watcher.look()
    log.write()
    away(log.path)
    log.write()
    assert watcher.look() == {"train.log": log.written}


def test_a_job_that_still_writes_to_the_renamed_file_is_followed_there(log):
    watcher = Watcher(log.path)
    log.write()
    watcher.look()
    log.rotate()
    watcher.look()
    log.write(to=log.path.with_suffix(".log.1"))
    assert watcher.look() == {"train.log": log.written}


def test_a_longer_copy_put_in_its_place_goes_on_where_it_was(log):
    watcher = Watcher(log.path)
    log.write()
    watcher.look()
    shutil.copy(log.path, draft := log.path.with_name("draft"))
    log.write(to=draft)
    draft.replace(log.path)
    assert watcher.look() == {"train.log": log.written}


def test_files_rotated_out_earlier_are_the_beginning_of_the_same_log(log):
    for _ in range(3):
        log.write()
        log.rotate()
    log.write()
    assert Watcher(f"{log.path}*").look() == {"train.log": log.written}


def test_ranks_that_appear_later_and_begin_alike_are_logs_of_their_own(tmp_path):
    watcher = Watcher(tmp_path / "rank*")
    assert watcher.look() == {}
    for name in ("rank.0", "rank.1"):
        (tmp_path / name).write_text("starting\n")
        watcher.look()
    assert watcher.look() == {"rank.0": "starting\n", "rank.1": "starting\n"}


def test_what_cannot_be_followed_is_named_and_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "old.gz").write_bytes(gzip.compress(b"loss=1\n"))
    watcher = Watcher(tmp_path / "pipe", tmp_path / "old.gz", tmp_path)
    assert watcher.look() == {}
    assert list(watcher.told["skipped"].values()) == ["unreadable", "packed", "folder"]
