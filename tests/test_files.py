import os

import pytest

from rankwatch import files
from rankwatch.errors import InputError
from rankwatch.files import parse_toml


def test_an_output_stays_a_link_and_stays_private(tmp_path):
    (real := tmp_path / "real.svg").touch(0o600)
    (link := tmp_path / "link.svg").symlink_to(real)
    files.write_output(link, "new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600


def test_an_output_may_be_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.write_output(pipe, "new")
        assert pipe.is_fifo() and reader.read() == "new"


def test_moving_aside_replaces_nothing(tmp_path):
    for text in "abc":
        (tmp_path / "file").write_text(text)
        files.move_aside(tmp_path / "file")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a = 1\nb =\xa02", "line 2.* no-break space"),
        ("a = “x”", "left double quotation mark"),
        ('a = "C:\\data"', "single quotes"),
        ("a = [1,\n2", "line 2.* Correct it"),
        ("a = " + "9" * 5000, "not valid TOML"),
    ],
    ids=["space", "quote", "backslash", "cut off", "huge"],
)
def test_bad_toml_is_refused_with_its_cause(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        parse_toml(text, tmp_path)
