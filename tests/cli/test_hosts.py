import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankwatch.cli.main import main
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host


@pytest.fixture
def hosts(capsys):
    def call(*words, status=0):
        assert main(["hosts", *words, "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else [(host["name"], host["slots"]) for host in json.loads(out)["hosts"]]

    return call


def test_an_unsaved_list(hosts):
    assert hosts("list", "-H", "b:4", "-H", "a") == [("b", 4), ("a", None)]
    assert hosts() == [("localhost", None)]
    assert "empty" in hosts("list", "-H", "a", "-H", "", status=2)


def test_the_life_of_a_saved_list(hosts, capsys):
    hosts("add", "lab", "me@n[1-3]:2")
    assert hosts("add", "lab", "-H", "m,me@N1:8,me@n2") == [("n1", 8), ("n2", 2), ("n3", 2), ("m", None)]
    hosts("disable", "lab", "n[2-3]")
    assert hosts("list", "-H", "@lab,x") == [("n1", 8), ("m", None), ("x", None)]
    assert main(["hosts"]) == 0
    assert capsys.readouterr().out.split()[-3:] == ["@lab", "me@n1,m", "me@n[2-3]"]
    hosts("enable", "@lab", "n2")
    hosts("remove", "lab", "n1")
    assert hosts("list", "-H", "@lab") == [("n2", 2), ("m", None)]
    assert hosts("remove", "lab") == []
    assert saved.names() == []


def test_mistakes_lose_nothing(hosts):
    hosts("add", "lab", "a")
    assert "Did you mean lab" in hosts("list", "-H", "@lba", status=2)
    assert "does not hold b" in hosts("remove", "lab", "a,b", status=2)
    assert "names no host" in hosts("remove", "lab", "", status=2)
    assert "Name the hosts" in hosts("add", "lab", status=2)
    assert "cannot name" in hosts("add", "../lab", "a", status=2)
    assert hosts("disable", "lab", "a") == [("a", None)]
    assert "Every host" in hosts("list", "-H", "@lab", status=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "damaged"),
        ('{"version": 2}', "newer"),
        ('{"version": 1, "hosts": [{"host": {"name": null}}]}', "host.name"),
        ('{"version": 1, "hosts": [{"host": {"name": "a", "slots": "n/a"}}]}', "host.slots"),
        ('{"version": 1, "hosts": [{"host": {"name": ""}}]}', "is empty"),
    ],
)
def test_an_unreadable_list_is_not_overwritten(hosts, home, content, cause):
    hosts("add", "lab", "a")
    (home / "hosts/lab.json").write_text(content)
    assert cause in hosts("add", "lab", "b", status=2)
    assert (home / "hosts/lab.json").read_text() == content


def test_edits_at_the_same_time_are_all_kept():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: saved.add("lab", [Host(f"n{number}")]), range(16)))
    assert len(saved.load("lab")) == 16
