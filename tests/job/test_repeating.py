import pytest

from rankwatch.job.options import make_job, read_options
from rankwatch.job.repeating import changed, differences, like, options_as_text
from tests.lab.jobs import Job

GIVEN = {
    "command": ["python", "my train.py", "--lr", "0.1", "--tag", "it's"],
    "hosts": "me@n[1-3]:2,m port=2222",
    "spare": "s1",
    "profile": "torch",
    "env": ["A=1 2", "HOME"],
    "pattern": [r"cost (?P<loss>\S+)", "x (?P<y>1)"],
    "timeout": "7d",
    "grace": 0.5,
    "on_stall": "restart",
    "restarts": 0,
    "resume_args": "--from '{snapshot}'",
    "trace": True,
    "gpus": "0-3",
    "notify_url": "http://127.0.0.1/SECRET",
}


def job(**changes):
    return make_job(read_options(GIVEN | changes))


def test_a_job_comes_back_whole_from_its_options_and_from_their_text():
    assert changed(job(), {}, []) == job()
    text = options_as_text(job())
    typed = {name: value.splitlines() if name in ("env", "pattern") else value for name, value in text.items()}
    assert like(job(), read_options(typed)) == job()
    assert "SECRET" not in str(text) and "HOME" not in str(text)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["", ""]),
        ({"name": "other"}, ["", ""]),
        ({"command": [*GIVEN["command"][:3], "0.2", "--tag", "it's", "--amp"]}, ["--lr 0.1", "--lr 0.2 --amp"]),
        (
            {"hosts": "m", "trace": None, "env": ["A=3"]},
            ["hosts=me@n[1-3] slots=2,m port=2222 env=A=1 2 trace", "hosts=m env=A=3"],
        ),
    ],
)
def test_how_jobs_differ(changes, expected):
    assert differences([job(), job(**changes)]) == expected


def test_a_rerun_from_elsewhere_keeps_the_folder_and_the_secrets(rankwatch, tmp_path):
    rankwatch.env["KEY"] = "kept"
    first = Job(
        rankwatch,
        "print(os.getcwd(), os.environ['KEY'], os.environ['A'], *sys.argv[1:])",
        "--env",
        "KEY",
        "--env",
        "A=1",
    )
    first.wait()
    del rankwatch.env["KEY"]
    again = rankwatch.json("rerun", first.id, "-H", "n3", "--env", "A=2", "--", "--lr", "0.2", cwd="/")
    assert (again["id"] != first.id, [host["name"] for host in again["hosts"]]) == (True, ["n3"])
    assert rankwatch("logs", "last", "--rank", 0).stdout == f"{tmp_path} kept 2 --lr 0.2\n"
