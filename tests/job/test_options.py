from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.job.job import Job
from rankwatch.job.options import OPTIONS, check_resume_args, make_job, read_job_file, read_options
from rankwatch.snapshots.companions import placeholders
from rankwatch.typed_json import from_json, to_json

WORDS = st.sampled_from(["", " ", "1", "0", "-1", "1e400", "2h", "nan", "a", "a=b", "'", "\0", "~nobody/x", "3-1", "("])
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers(-1, 3) | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.sampled_from(sorted(OPTIONS)), VALUES)
def test_any_value_in_a_job_file_gives_a_job_that_can_be_stored_or_an_input_error(key, value):
    try:
        job = make_job(read_options({"command": "true", key: value}))
    except InputError:
        return
    assert isinstance(job.title, str)
    assert from_json(to_json(job), Job) == job


def test_a_mistyped_key_is_named_with_its_file(tmp_path):
    (path := tmp_path / "job.toml").write_text("per_hots = 2\n")
    with pytest.raises(InputError, match=r"job\.toml: per_hots .* Did you mean per_host\?"):
        read_options(read_job_file(path), path)


@pytest.mark.parametrize("key", ["command", "notify"])
@pytest.mark.parametrize("ending", ["> out", ">>out", "2>&1", "&& b", "| tee log", "|| b", "; b", "< in", "&"])
def test_what_only_a_shell_understands_is_refused_unless_it_is_quoted(key, ending):
    with pytest.raises(InputError, match="sh -c"):
        read_options({key: f"a {ending}"})
    for quoted in (f"a 'x {ending}'", f'a "x {ending}"', f"a x\\ '{ending}'", ["a", f"x {ending}"]):
        assert read_options({key: quoted})[key] == ["a", f"x {ending}"]


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ({"command": "true", "notify": "no-such-pager now"}, "no program no-such-pager"),
        ({"group": "g", "stage": []}, "rankwatch pipeline"),
        ({"command": "true", "env": {"A": 1, "per_host": 2}}, "per_host stands under"),
        ({"command": "true", "resume_args": "--from {checkpoint}"}, "uses {checkpoint}, which has no value"),
    ],
)
def test_a_slip_in_a_job_file_is_refused_with_advice(table, advice):
    with pytest.raises(InputError, match=advice):
        make_job(read_options(table, Path("job.toml")))


@pytest.mark.parametrize("words", ["--from {snapshot} --name m-{epoch}", "--from ${HOME}/last", "--resume"])
def test_braces_in_resume_args_may_be_the_jobs_own(words):
    assert make_job(read_options({"command": "true", "resume_args": words})).resume_args == words.split()


def test_every_placeholder_that_a_restart_fills_is_accepted():
    for name in placeholders("model-0001.params", 1):
        check_resume_args([f"{{{name}}}"])
