import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.hosts.parse import parse_file_text, parse_spec
from rankwatch.hosts.write import entries, to_spec

NAMES = st.sampled_from(
    ["n1", "n2", "n3", "n09", "n10", "n010", "r1n1", "r2n1", "gpu", "fd00::7", "fd00::8", "10.0.0.1"]
)
HOSTS = st.builds(
    Host, NAMES, st.sampled_from([None, None, "me"]), st.sampled_from([None, None, 22]), st.none() | st.just(4)
)


@given(st.lists(HOSTS, min_size=1, unique_by=lambda host: host.label))
def test_hosts_read_back_the_same_and_in_order(hosts):
    assert parse_spec(to_spec(hosts)) == hosts
    assert parse_file_text("\n".join(entries(hosts)), "file") == hosts


def test_neighbours_are_folded():
    assert to_spec(parse_spec("node[01-16,20]:8,me@b2,me@b1")) == "node[01-16,20] slots=8,me@b2,me@b1"


def test_a_rewritten_list_keeps_its_disabled_hosts_and_replaces_no_other():
    saved.add("old", parse_spec("n1,n2"))
    saved.add("other", parse_spec("x"))
    saved.set_disabled("old", [Host("n2")], True)
    with pytest.raises(InputError, match="@other already"):
        saved.rewrite("other", parse_spec("n2,n3"), "old")
    saved.rewrite("new", parse_spec("n2,n3"), "old")
    assert saved.names() == ["new", "other"]
    assert [(member.host.name, member.disabled) for member in saved.load("new")] == [("n2", True), ("n3", False)]
