import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.runs.jobs.job import Job
from rankwatch.runs.jobs.options import OPTIONS, make_job, read_job_file, read_options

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
    assert Job.from_json(job.to_json()) == job


def test_a_mistyped_key_is_named_with_its_file(tmp_path):
    (path := tmp_path / "job.toml").write_text("per_hots = 2\n")
    with pytest.raises(InputError, match=r"job\.toml: per_hots .* Did you mean per_host\?"):
        read_options(read_job_file(path), path)
