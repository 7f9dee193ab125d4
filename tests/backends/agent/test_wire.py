import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent import wire

messages = st.dictionaries(st.text(max_size=5), st.none() | st.integers() | st.text() | st.lists(st.text(), max_size=3))


@given(st.lists(st.tuples(messages, st.binary()), max_size=5), st.integers(1, 40))
def test_frames_arrive_whole_however_the_bytes_are_split(frames, size):
    sent, decoder = b"".join(wire.encode(*frame) for frame in frames), wire.Decoder()
    assert [frame for at in range(0, len(sent), size) for frame in decoder.feed(sent[at : at + size])] == frames


@given(messages, st.integers(0, 200), st.binary(min_size=1, max_size=9))
def test_damage_gives_frames_or_a_wire_error(message, at, noise):
    sent = wire.encode(message, b"data") * 2
    with contextlib.suppress(wire.WireError):
        assert all(isinstance(header, dict) for header, _ in wire.Decoder().feed(sent[:at] + noise + sent[at:]))


def test_a_huge_frame_is_refused_from_its_first_bytes():
    with pytest.raises(wire.WireError, match="claims"):
        wire.Decoder().feed(b"Welcome!")


def test_bytes_that_are_no_text_survive_in_a_path():
    [(message, _)] = wire.Decoder().feed(wire.encode({"path": "caf\udce9"}))
    assert message == {"path": "caf\udce9"}


def test_a_job_file_may_hold_letters_that_the_locale_lacks(rankwatch):
    (rankwatch.cwd / "job.toml").write_text('name = "café"\ncommand = "printenv A"\nenv = ["A=é語"]', "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = rankwatch.start("run", "job.toml", "--plain", env=ascii_only)
    assert command.wait(60) == 0, command.communicate()
    assert "é語" in rankwatch("logs", "last").stdout
