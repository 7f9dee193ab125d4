"""Users' own log formats."""

import re
from pathlib import Path

import pytest

from rankwatch.errors import InputError
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.profiles.catalog import load_profile, profile_names
from rankwatch.profiles.log_rules import make_rule
from tests.metrics.parsing.sampled import read

MANUAL = Path(__file__).parents[2] / "docs" / "log-formats.md"
GOOD = "[[log]]\npattern = 'J (?P<loss>{number})'\n\n[[log]]\n"


def test_our_rules_pass_the_checks_that_users_rules_get():
    for name in profile_names():
        for table in load_profile(name).log:
            assert make_rule(name, table, by_user=True).pattern


def test_the_manuals_example_works_from_the_profiles_folder(home):
    log, profile = re.search(r"(?s)```text .*?\n(.*?)```.*?```toml .*?\n(.*?)```", MANUAL.read_text()).groups()
    (home / "profiles").mkdir(parents=True)
    (home / "profiles" / "mine.toml").write_bytes(profile.replace("\n", "\r\n").encode("utf-16"))
    reader = read(log)
    assert {name: (series.values[0], series.steps[0]) for (name, _), series in reader.series.items()} == {
        "loss": (0.82, 100),
        "speed": (950, 100),
        "test_loss": (0.9, 100),
    }
    assert (reader.series["speed", None].unit, reader.series["loss", None].unit) == ("rows/s", None)
    assert [mention.path for mention in reader.snapshots] == ["out/w100.bin"]
    assert reader.format_name == "mine"


def test_a_pattern_adds_to_our_rules_and_may_spell_out_digits():
    formats = log_formats(None, [r"net1 u(?P<step>\d+) J=(?P<loss>\S+)"])
    reader = read("net1 u5 J=0.5\nnet2 u6 J=0.9\nnet1 u7 J=oops\nstep 7 val_loss=0.75\n", formats=formats)
    assert list(map(str, reader.series["loss", None].values)) == ["0.5", "nan"]
    assert list(reader.series["test_loss", None].values) == [0.75]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "pattern = '(?P<loss>'", "line 5: the pattern is not a regular expression"),
        (GOOD + "patern = 'x'", "line 5: there is no key 'patern'. Did you mean .?pattern"),
        (GOOD + "unit = 'x'", "line 4: the table needs a pattern"),
        (GOOD + "pattern = 'x'\ntest = 'yes'", "line 6: test must be true or false"),
        (GOOD + "pattern = 'x'\ncombine = 'mean'", "line 6: combine must be one of"),
        (GOOD + "pattern = 'x'\npath = '{snapshot.x}'", "line 6: path may hold only"),
        (GOOD + "pattern = 'x'\nrename = { a = 1 }", "line 6: each new name must be text"),
        (GOOD + "pattern = '(?P<name>x)'", "line 5: the groups name and value go together"),
        (GOOD + "pattern = 'x{99999999}'", "line 5: the pattern is too large"),
        (GOOD + 'pattern = "\\d"', "line 5.*single quotes"),
        (GOOD + "pattern = 'x", "line 5"),
        ("\n[log]\npattern = 'x'", r"line 2: write log as \[\[log\]\]"),
        ("pattern = 'x'", r"line 1: .*go in \[\[log\]\] tables"),
    ],
)
def test_a_bad_profile_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml.*{message}"):
        log_formats(str(tmp_path / "bad.toml"))


@pytest.mark.parametrize(("pattern", "message"), [("(", "not a regular expression"), ("loss", "names no group")])
def test_a_bad_pattern_is_refused(pattern, message):
    with pytest.raises(InputError, match=message):
        log_formats(None, [pattern])


def test_a_mistyped_profile_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean .?caffe"):
        load_profile("cafe")


def test_a_pattern_that_backtracks_is_given_up_and_the_rest_is_read():
    formats = log_formats(None, [r"^(?P<loss>(a|aa)+)+$"])
    reader = read(("a" * 3000 + "!\n") * 100, "step 1 loss=0.5\n", formats=formats)
    assert list(reader.series["loss", None].values) == [0.5]
    assert "is no longer used" in formats.complaints[0]
