import json

from hypothesis import given
from hypothesis import strategies as st

from rankwatch.metrics.probe.reader import ProbeReader
from rankwatch.metrics.probe.records import Fault


def fault(hook):
    return json.dumps({"kind": "fault", "at": 1, "pid": 2, "hook": hook, "error": "e"}).encode() + b"\n"


DAMAGED = [
    b'{"kind":"fau\n',
    b'{"kind":"later","at":1}\n',
    b'{"kind":"fault"}\n',
    b"[]\n",
    b"\xff\n",
    b"[" * 9999 + b"\n",
]


@given(st.lists(st.integers(1, 200), max_size=8))
def test_records_do_not_depend_on_how_the_bytes_arrive(tmp_path_factory, sizes):
    path = tmp_path_factory.mktemp("probe") / "worker-0.probe"
    data = b"".join([fault("a"), *DAMAGED, b"x" * 600_000 + b"\n", fault("b")])
    reader = ProbeReader(str(path), 0)
    for size in [*sizes, len(data)]:
        with path.open("ab") as file:
            file.write(data[:size])
        data = data[size:]
        while reader.read():
            pass
    assert [record.hook for record in reader.records(Fault)] == ["a", "b"]
