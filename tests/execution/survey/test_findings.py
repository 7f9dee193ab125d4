from rankwatch.execution.survey.check import HostCheck, Python
from rankwatch.execution.survey.findings import compare
from rankwatch.execution.survey.rounds import Failure
from rankwatch.execution.survey.vitals import Vitals
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.structs import replace

PYTHON = Python("python", "/opt/env/bin/python", "3.11.7", {"torch": "2.5.1"}, True, False, None)
VITALS = Vitals(0.5, 8, 64 << 30, 8 << 30, 500 << 30, None, None, 0.001, 0, (), 0)


def report(**changes):
    """On eight like hosts, but for the changes."""
    checks = [HostCheck(Host(f"n{n}"), None, VITALS, "/data", PYTHON) for n in range(1, 9)]
    return compare([replace(each, **changes.get(each.host.name, {})) for each in checks], Job([], []))


def remarks(**changes):
    return [(each.topic, each.hosts, each.text) for each in report(**changes).findings if each.level != "good"]


def test_like_hosts_share_each_line():
    assert {finding.hosts for finding in report().findings} == {"n[1-8]"}
    assert (report().summary, report().advice) == ("8 hosts are ready and alike.", ())


def test_the_minority_is_what_differs():
    older = {"python": replace(PYTHON, frameworks={"torch": "2.1.0"})}
    assert remarks(n1=older, n2=older) == [("frameworks", "n[1-2]", "torch 2.1.0")]
    assert "--setup" in report(n1=older).advice[0]


def test_a_clock_is_off_only_beyond_the_doubt_of_a_slow_link():
    late, far = replace(VITALS, clock_offset_s=-899.9), replace(VITALS, clock_offset_s=3, latency_s=4)
    assert remarks(n3={"vitals": late}, n4={"vitals": far}) == [("clock", "n3", "15m00s behind this machine")]


def test_failures_fold_unless_their_causes_differ():
    down = {f"n{n}": {"failure": Failure("unreachable", f"no answer from 10.0.0.{n}")} for n in (2, 3)}
    typo = {"failure": Failure("unreachable", "the name n7 is not known")}
    assert [hosts for _, hosts, _ in remarks(**down, n7=typo)] == ["n[2-3]", "n7"]
    assert report(**down).summary == "2 of 8 hosts cannot run a job: n[2-3]."


def test_an_interactive_python_is_suggested_only_when_it_has_more():
    bare = replace(PYTHON, path="/usr/bin/python", frameworks={})
    assert not report(n1={"interactive_python": bare}).advice
    [advice] = report(n1={"python": bare, "interactive_python": PYTHON}).advice
    assert advice.endswith("--setup 'export PATH=/opt/env/bin:$PATH'")
