import math

import pytest

from rankwatch.hosts.host import Host
from rankwatch.job.job import Job as JobOptions
from rankwatch.store.attempt import End, Settlement
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus, RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.notices.choosing import Situation, for_people
from tests.lab import Lab, Rankwatch, until
from tests.lab.jobs import Job, program
from tests.lab.web_hook import WebHook

JOB = JobOptions(["train"], [Host("n1")], on_stall="restart")
RUNNING = RunStatus("abc", "job", RunState.RUNNING, 0, started=0, step=40, at=70)
STALLED = replace(RUNNING, state=RunState.STALLED, reason="rank 1 is stopped.")
LOST = replace(RUNNING, hosts=[HostStatus("n1", False, "n1: unreachable.")])
CRASH, RETRY = End(RunState.FAILED, "rank 1: KeyError.", True), Settlement(True, 5, "Restart 1 of 3 follows in 1 s.")


@pytest.mark.parametrize(
    ("seen", "name", "event", "words"),
    [
        (Situation(RUNNING), None, None, ""),
        (Situation(STALLED, stalled_s=5), None, None, ""),
        (Situation(STALLED, stalled_s=25), "incident-0", "stall", "is stopped. It is restarted if"),
        (Situation(STALLED, stalled_s=25, recoveries=2), "incident-2", "stall", ""),
        (Situation(replace(STALLED, hosts=LOST.hosts), stalled_s=25), "incident-0", "stall", "until n1 is back"),
        (Situation(LOST, host_lost_s=10), None, None, ""),
        (Situation(LOST, host_lost_s=70), "incident-0", "host", "n1: unreachable."),
        (Situation(RUNNING, CRASH), None, None, ""),
        (Situation(RUNNING, CRASH, RETRY), "incident-0", "failure", "at step 40. rank 1: KeyError. Restart 1 of 3"),
        (Situation(LOST, replace(CRASH, after_stall=True), RETRY, host_lost_s=70), "incident-0", "stall", "hung"),
        (Situation(replace(RUNNING, state=RunState.FAILED, finished=True), CRASH), "finish", "gave-up", "given up"),
        (Situation(replace(RUNNING, state=RunState.SUCCEEDED, finished=True)), "finish", "finish", "after 1m10s"),
        (Situation(replace(RUNNING, loss=math.nan)), "nan", "nan", "a loss of nan at step 40"),
        (Situation(replace(RUNNING, low_disks=["n1"])), "disk", "disk", "disk on n1"),
        (Situation(RUNNING, slowdowns=("Rank 2 is slow.",)), "slowdown-0", "slowdown", "Rank 2 is slow."),
    ],
)
def test_an_incident_has_one_notice(seen, name, event, words):
    due = [(notice.name, notice.event, words in notice.text) for notice in for_people(seen, JOB)]
    assert due == ([(f"url-{name}", event, True)] if name else [])


def test_a_web_hook_and_an_apprise_service_hear_once_of_a_crash_and_of_giving_up(rankwatch, home):
    source = "print('step', ATTEMPT, 'loss=1'); raise KeyError('<!channel> @here %d' % ATTEMPT)"
    with WebHook() as hook, WebHook() as service:
        home.mkdir()
        (home / "config.toml").write_text(f'notify-url = "{service.url.replace("http", "json")}"\nrestarts = 1\n')
        done = rankwatch(
            "run", "-H", "n1", "--notify-url", hook.url, "--debug-log", "log", *program(source), check=False
        )
    assert [(notice["event"], notice["attempt"]) for notice in hook.taken] == [("failure", 1), ("gave-up", 2)]
    text = hook.taken[0]["text"]
    assert all(words in text for words in ("rank 0 on n1", "KeyError", "Restart 1 of 1"))
    assert not any(mention in text for mention in ("<!", "@here"))
    assert [notice["message"] for notice in service.taken] == [notice["text"] for notice in hook.taken]
    shown = [
        done.stdout,
        done.stderr,
        rankwatch("status", "last", "--json").stdout,
        (rankwatch.cwd / "log").read_text(),
    ]
    assert "SECRET" not in "".join([*shown, str(hook.taken)])


def test_a_notice_is_tried_again_by_the_next_supervisor_and_its_failure_shows_meanwhile(rankwatch):
    with WebHook(*[503] * 100) as hook:
        job = Job(rankwatch, "print('step 1 loss=nan'); await_file('stop')", "--notify-url", hook.url, hosts="n1")
        said = "The notice to 127.0.0.1 failed for the nan: HTTP status 503. It is tried again."
        job.until(lambda status: said in status["warnings"])
        hook.statuses.clear()
        rankwatch.supervisors()[0].kill()
        until(lambda: hook.taken)
        job.until(lambda status: said not in status["warnings"])
        job.touch("stop")
        job.wait()
    assert [notice["event"] for notice in hook.taken] == ["nan", "finish"]


@pytest.mark.parametrize("status", [404, 302])
def test_a_refusal_stays_in_the_status_of_an_ended_run(rankwatch, status):
    with WebHook(status) as hook:
        rankwatch("run", "--notify-url", hook.url, "--notify", "false", "--", "true")
        until(lambda: not rankwatch.supervisors())
    assert sorted(rankwatch.json("status", "last")["warnings"]) == [
        "--notify failed for the finish: it exited with code 1.",
        f"The notice to 127.0.0.1 failed for the finish: HTTP status {status}.",
    ]


@pytest.mark.parametrize("url", ["slack://SECRET", "hooks.example/SECRET", "https:///SECRET", "http://[SECRET"])
def test_a_bad_url_is_refused_and_not_shown(rankwatch, url):
    refused = rankwatch("run", "--notify-url", url, "--", "true", check=False)
    assert (refused.returncode, "--notify-url" in refused.stderr, "SECRET" in refused.stderr) == (2, True, False)


@pytest.mark.slow
def test_a_nodes_disk_that_fills_is_told(small_disk, home, tmp_path):
    with Lab(tmp_path / "lab", hosts=1, home=small_disk.path) as lab, WebHook() as hook:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            Job(rankwatch, "await_file('stop')", "--notify-url", hook.url, hosts="n1")
            small_disk.fill()
            assert "running out of disk on n1" in until(lambda: hook.taken)[0]["text"]
        finally:
            rankwatch.close()
