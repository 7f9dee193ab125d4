import bz2
import http.server
import io
import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.profiles.workloads import bench_datasets
from rankwatch.profiles.workloads.bench_libsvm import read_lines, write_part
from rankwatch.profiles.workloads.bench_names import Refused

ROWS = b"1 1:1\n0 2:1\n" * 50


def part(lines, rank=0, workers=1, batch=1):
    out = io.BytesIO()
    return write_part(lines, "f", out, rank, workers, batch, 4), out.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, end):
    text = end.join(["+1 qid:3 7:2\t3:.5 # why", "", "# note", "-1.0", "-1 0:1e-3 "])
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert part(read_lines(str(tmp_path / "f"))) == ((3, 8, 3), b"1 3:0.5 7:2\n0 0:0\n0 0:0.001\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3", "not INDEX:VALUE"),
        ("1 3:nan", "no finite"),
        ("1 -3:1", "index -3"),
        ("1 99999999999:1", "Renumber"),
        ("1 3:1 3:2", "twice"),
        ("0.5 3:1", "no class"),
        ("3:1 4:1", "no class"),
        ("4 3:1", "--output-dim 4"),
        ("-1 3:1", "-1 and 0"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(Refused, match=f"f, line 3: .*{cause}"):
        part(["0 1:1", "", line])


def test_files_that_cannot_be_used(tmp_path):
    (tmp_path / "packed").write_bytes(bz2.compress(ROWS))
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(ROWS)
    for name, cause in {"packed": "Unpack", "empty": "no rows", "absent": "Cannot read", "short": "Lower"}.items():
        with pytest.raises(Refused, match=cause):
            part(read_lines(str(tmp_path / name)), batch=101)


@given(st.integers(20, 90), st.integers(1, 4), st.integers(1, 5))
def test_workers_get_different_rows_and_equally_many(rows, workers, batch):
    lines = [f"1 {row}:1" for row in range(rows)]
    parts = [part(lines, rank, workers, batch)[1].splitlines() for rank in range(workers)]
    assert {len(own) for own in parts} == {rows // workers // batch * batch}
    assert len({line for own in parts for line in own}) == workers * len(parts[0])


WORDS = [
    "1",
    "-1",
    "0",
    "2.0",
    "1e9",
    "nan",
    "inf",
    "3:1",
    "4:.5",
    "3:1e39",
    "٣:1",
    "1_0:1",
    ":",
    "qid:",
    "#",
    "\n",
    "\0",
]


@given(st.lists(st.sampled_from(WORDS), max_size=5))
def test_any_rows_are_refused_or_written_as_mxnet_reads_them(words):
    try:
        _, written = part(["1 1:1", *" ".join(["1", *words]).split("\n")])
    except Refused as error:
        assert str(error).startswith("f, line ")
    else:
        assert re.fullmatch(rb"([0-3]( [0-9]+:[-+.e0-9]+)+\n)+", written)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server stands for avazu's source. Yields the folder that it serves, and the requests."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=tmp_path)

        def log_request(self, *args):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        local = bench_datasets.NAMED_SETS["avazu"]._replace(folder_address=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(bench_datasets.NAMED_SETS, "avazu", local)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.chdir(tmp_path)
        yield tmp_path, requests
        server.shutdown()


def test_workers_that_share_a_folder_download_once(site, caplog):
    folder, requests = site
    (folder / "avazu-app.t.bz2").write_bytes(bz2.compress(ROWS))
    (folder / "data").mkdir()
    (folder / "data/avazu-app.t.part").write_text("left by a worker that was killed")
    caplog.set_level(logging.INFO)
    with ThreadPoolExecutor(4) as pool:
        for lines, _, features in pool.map(bench_datasets.open_dataset, ["avazu"] * 4):
            assert ("".join(lines).encode(), features) == (ROWS, 1_000_001)
    assert requests == ["/avazu-app.t.bz2"]
    assert [path.name for path in (folder / "data").iterdir()] == ["avazu-app.t"]
    assert "[####################] 100%" in caplog.text


@pytest.mark.parametrize("served", [None, b"", bz2.compress(ROWS)[:-9], b"<html>Log in</html>"])
def test_a_failed_download_leaves_nothing_and_names_address_and_place(site, served):
    folder, _ = site
    if served is not None:
        (folder / "avazu-app.t.bz2").write_bytes(served)
    with pytest.raises(Refused, match=r"http://127.0.0.1:\d+/avazu-app.t.bz2.* put it at /.*/data/avazu-app.t on"):
        bench_datasets.open_dataset("avazu")
    assert not list((folder / "data").iterdir())
