import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.hosts.parse import parse_file_text, parse_spec
from rankwatch.hosts.ranges import fold, fold_numbers
from rankwatch.hosts.resolve import resolve
from rankwatch.hosts.write import to_spec


@pytest.mark.parametrize(
    ("spec", "hosts"),
    [
        ("b,a", [Host("b"), Host("a")]),
        ("a b\nc,", [Host("a"), Host("b"), Host("c")]),
        ("n[09-10, 3]", [Host("n09"), Host("n10"), Host("n3")]),
        ("r[1-2]n[1-2]:2", [Host(name, slots=2) for name in ("r1n1", "r1n2", "r2n1", "r2n2")]),
        ("a,b,A,a:2", [Host("a", slots=4), Host("b")]),
        ("me@corp@a port=22,a", [Host("a", "me@corp", 22), Host("a")]),
        ("a SLOTS = 4 max_slots=8 user=me", [Host("a", "me", slots=4)]),
        ("::1,me@[fe80::1%eth0]:4", [Host("::1"), Host("fe80::1%eth0", "me", slots=4)]),
        ("LocalHost", [Host("localhost")]),
    ],
)
def test_forms(spec, hosts):
    assert parse_spec(spec) == hosts


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-v", "start with '-'"),
        ("-l@a", "user name"),
        ("a slot=4", "Did you mean slots"),
        ("a slots 4", "one host a line"),
        ("a slots=0", "from 1"),
        ("a:", "whole number"),
        ("a port=70000", "65,535"),
        ("a:2 slots=3", "two values"),
        ("slots=2", "must come first"),
        ("a;b", "not a host's name"),
        ("a,4", "a number"),
        ("a:1:2", "IPv6"),
        ("n[3-1]", "backwards"),
        ("n[1-3", "pair up"),
        ("n[a-c]", "not a number"),
        ("n[1-1000000000]", "1,000,000,000 hosts"),
        ("n[1-1000][1-1000][1-1000]", "1,000,000,000 hosts"),
        ("n[1-65536]", "limit of 65,536"),
        ("n" * 256, "at most 255"),
        ("n" * 254 + "[10]", "at most 255"),
        ("a:65536,a", "add up to over"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(InputError, match=f"hosts.txt, line 3: .*{cause}"):
        parse_file_text(f"first\n\n{line}\n", "hosts.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    path = tmp_path / "hosts"
    path.write_bytes("# rack é\r\nb\r\n\r\n a\tslots=2 # new\r\nb\r\nc".encode(encoding))
    assert resolve(None, str(path), {}) == [Host("b", slots=2), Host("a", slots=2), Host("c")]


@pytest.mark.parametrize(
    ("spec", "hostfile"), [("", None), (" ,", None), (None, ""), (None, "/dev/null"), (None, "absent"), ("a", "b")]
)
def test_no_hosts_is_never_localhost(spec, hostfile):
    with pytest.raises(InputError):
        resolve(spec, hostfile, {})


def test_allocations(tmp_path):
    def slots(environ):
        return [host.slots for host in resolve(None, None, environ)]

    slurm = {"SLURM_JOB_NODELIST": "n[1-3],m", "SLURM_TASKS_PER_NODE": "2(x3),1"}
    assert slots(slurm) == [None] * 4
    assert slots(slurm | {"SLURM_NTASKS": "7"}) == [2, 2, 2, 1]
    assert slots(slurm | {"SLURM_NTASKS": "1", "SLURM_TASKS_PER_NODE": "1"}) == [None] * 4
    assert resolve("x", None, slurm) == [Host("x")]
    (tmp_path / "nodes").write_text("a\na\nb\nb\nb\n")
    assert slots({"PBS_NODEFILE": str(tmp_path / "nodes")}) == [2, 3]
    assert resolve(None, None, {}) == [Host("localhost")]


def test_fold():
    assert fold([f"node{n:02}" for n in [20, *range(1, 17)]] + ["login", "gpu1"]) == "node[01-16,20],login,gpu1"
    assert fold(["n9.ib", "n10.ib", "::1", "::2"]) == "n[9-10].ib,::1,::2"
    assert fold_numbers([5, 0, 1, 2, 2]) == "0-2,5"


@given(st.sets(st.from_regex(r"[ab][0-9]{0,3}(x[019]?)?", fullmatch=True), min_size=1))
def test_folded_names_read_back(names):
    assert sorted(host.name for host in parse_spec(fold(names))) == sorted(names)


def pieces(*choices):
    return st.sampled_from(choices)


NUMBER = pieces("0", "1", "2", "09", "10", "007", "65536", "9" * 18)
RANGE = st.lists(NUMBER | pieces("1-3", "08-11", "0-0", "3-1"), min_size=1, max_size=2).map(
    lambda n: f"[{','.join(n)}]"
)
NAME = st.lists(pieces("n", "N", "é", "İ", "1", ".", "-", "x" * 120) | RANGE, min_size=1, max_size=4).map("".join)
ENTRY = st.tuples(
    pieces("", "", "me@", "Me@", "me@corp@"),
    NAME | pieces("n", "n1", "localhost", "LOCALHOST", "::1", "[::1]", "fe80::1%eth0", "10.0.0.[1-2]"),
    pieces("", "", ":2", ":65536", " slots=3", " port=22", " port = 022 slots=1", " user=me"),
).map("".join)


def parsed(parse, text):
    try:
        return parse(text)
    except InputError:
        return None


def test_whatever_is_accepted_reads_the_same_from_a_file_and_when_written_back():
    accepted = []

    @settings(max_examples=300)
    @given(st.lists(ENTRY, min_size=1, max_size=3), st.booleans())
    def check(entries, is_doubled):
        entries *= 1 + is_doubled
        hosts = parsed(parse_spec, ",".join(entries))
        assert parsed(lambda text: parse_file_text(text, "file"), "\n".join(entries)) == hosts
        accepted.append(bool(hosts))
        if hosts:
            assert parse_spec(to_spec(hosts)) == hosts
            assert all(len(host.name) <= 255 for host in hosts)

    check()
    assert 0.2 < sum(accepted) / len(accepted) < 0.9  # Else the search has stopped exploring.


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ab019[]-,:@=#% \n\0²;$", "slots=", "port=", "::", "[1-3]"])).map("".join))
def test_any_text_gives_safe_hosts_or_an_input_error(text):
    for parse in (parse_spec, lambda text: parse_file_text(text, "file")):
        try:
            hosts = parse(text)
        except InputError:
            continue
        assert len({host.label for host in hosts}) == len(hosts) > 0
        assert not any(host.label.startswith("-") or set(host.name) & set("[] \n\0;$@") for host in hosts)
