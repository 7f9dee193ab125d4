import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.diagnosis.collectives import follow_waits
from rankwatch.diagnosis.flight_recorder import Dump, calls_in
from rankwatch.diagnosis.of_dumps import explain_folder
from rankwatch.errors import InputError
from rankwatch.typed_json import from_json, to_json
from tests.diagnosis.recorders import WORLD, recorder

REAL = Path(__file__).parents[3] / "shared/data/flight-recorder"
STEPS = "all_reduce " * 5
PAIRED = "all_reduce@{0} all_reduce " * 5
LOW, HIGH = PAIRED.format("low"), PAIRED.format("high")


def documents(ranks, backend="gloo"):
    groups = {WORLD: range(len(ranks)), "low": (0, 1), "high": (2, 3)}
    return {rank: recorder(calls, groups, backend) for rank, calls in enumerate(ranks) if calls is not None}


def hang_of(found):
    return follow_waits(calls_in({rank: [from_json(document, Dump)] for rank, document in found.items()}))


HANGS = {
    "one has not arrived": ([STEPS + "all_reduce?", STEPS, STEPS + "all_reduce?"], "missing", [1]),
    "one says nothing": (["all_reduce?", None], "missing", [1]),
    "all but one are late": (["barrier?", "", ""], "missing", [1, 2]),
    "one is in a barrier": (["all_reduce?", "barrier?", "all_reduce?"], "mismatch", [1]),
    "one has a batch more": ([STEPS + "barrier?", STEPS + "barrier?", STEPS + "all_reduce?"], "mismatch", [2]),
    "of two, one breaks its routine": ([STEPS + "broadcast?", STEPS + "all_reduce?"], "mismatch", [0]),
    "one has another size": (["all_reduce?", "all_reduce?", "all_reduce:1?"], "mismatch", [2]),
    "of two, either has another size": (["all_reduce?", "all_reduce:1?"], "mismatch", []),
    "all_to_all may differ in size": (["all_to_all?", "all_to_all:1?"], "all-arrived", []),
    "a wait across groups": (["all_reduce?", "all_reduce?", "all_reduce@high?", ""], "missing", [3]),
    "one skips its pair's call": (
        [*[LOW + "all_reduce@low all_reduce?"] * 2, HIGH + "all_reduce@high?", HIGH + "all_reduce?"],
        "missing",
        [3],
    ),
    "and does so in the first step": (
        ["all_reduce?", "all_reduce?", "all_reduce?", "all_reduce@high?"],
        "missing",
        [2],
    ),
    "one makes an extra call in its pair": ([*[STEPS + "all_reduce?"] * 3, STEPS + "barrier@high?"], "missing", [3]),
    "a pipeline": (["recv>1?", "recv>2?", "recv>3?", ""], "missing", [3]),
    "batched exchanges": (["send>1? recv>1?", "send>0? recv>0? send>2? recv>2?", ""], "missing", [2]),
    "both receive": (["recv>1?", "recv>0?"], "missing", [0, 1]),
    "all have arrived": (["all_reduce?"] * 3, "all-arrived", []),
    "and one has queued more": (["all_reduce? all_reduce?", "all_reduce?"], "all-arrived", []),
    "a device has stopped": (["all_reduce all_reduce?", "all_reduce? all_reduce?"], "missing", [1]),
    "the root of a broadcast is ahead": (["broadcast all_reduce?", "broadcast?", ""], "missing", [2]),
}


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
@pytest.mark.parametrize(("ranks", "kind", "culprits"), HANGS.values(), ids=HANGS)
def test_the_root_of_the_waits(ranks, kind, culprits, backend):
    hang = hang_of(documents(ranks, backend))
    assert (hang.collective.kind, [culprit.rank for culprit in hang.culprits]) == (kind, culprits)


def test_the_collective_is_the_one_that_was_skipped():
    hang = hang_of(documents(HANGS["one skips its pair's call"][0]))
    wanted = {"kind": "missing", "op": "all_reduce", "seq": 6, "group": [2, 3], "waiting": [2], "missing": [3]}
    assert (json.loads(json.dumps(to_json(hang.collective))), hang.cycle) == (wanted, {2, 3})


def test_the_parts_of_a_finished_coalesced_call_are_finished():
    found = documents(["send>1? coalesced", "recv>0? coalesced"], "nccl")
    for document in found.values():
        document["entries"][1].update(is_p2p=True, p2p_seq_id=0)
    assert hang_of(found) is None


CALLS = st.sampled_from(
    ["all_reduce", "barrier", "broadcast:2", "all_reduce@low", "all_gather@high", "send>1", "recv>0"]
)


@given(
    st.lists(st.none() | st.tuples(st.lists(CALLS, max_size=3), st.lists(CALLS, max_size=3)), min_size=4, max_size=4)
)
def test_any_calls(ranks):
    words = [rank and " ".join([*rank[0], *(call + "?" for call in rank[1])]) for rank in ranks]
    hang = hang_of(documents(words))
    assert bool(hang) == any(rank and rank[1] for rank in ranks)
    assert not hang or hang.waiting.keys().isdisjoint(culprit.rank for culprit in hang.culprits)


@given(st.integers(0, 3), st.integers(0, 11))
def test_a_rank_that_stops_anywhere_is_the_only_culprit(victim, stops_at):
    programs = [PAIRED.format("low" if rank < 2 else "high").split() + ["barrier"] * 3 for rank in range(4)]
    ranks = []
    for rank, program in enumerate(programs):
        # The other pair gets through a call of its own.
        at = stops_at + (rank // 2 != victim // 2 and "@" in program[stops_at])
        ranks.append(" ".join(program[:at] + ([] if rank == victim else [program[at] + "?"])))
    assert [culprit.rank for culprit in hang_of(documents(ranks)).culprits] == [victim]


def write(folder, ranks):
    for rank, document in documents(ranks, "nccl").items():
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(document, 2))


def test_why_reads_a_folder_of_pickles_and_json(rankwatch, tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    write(folder, ["all_reduce?", None, "all_reduce?"])
    (folder / "rank_1.json").write_text(json.dumps(documents(["", "barrier?", ""], "nccl")[1]), "utf-8-sig")
    (folder / "slurm-7").write_text("a log\n")
    found = rankwatch.json("why", folder)
    assert (found["collective"]["kind"], [suspect["rank"] for suspect in found["suspects"]]) == ("mismatch", [1])
    assert "rank 1: is in barrier; ranks 0 and 2 wait in all_reduce 1" in rankwatch("why", folder).stdout


def test_a_pickle_runs_no_code_and_a_bad_dump_is_named(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    write(tmp_path, ["all_reduce?", None, None, None])
    whole = (tmp_path / "nccl_trace_rank_0").read_bytes()
    for rank, data in enumerate([pickle.dumps(MakesAFile()), whole[:50], pickle.dumps([1])], 1):
        (tmp_path / f"nccl_trace_rank_{rank}").write_bytes(data)
    found = explain_folder(tmp_path)
    assert [warning.split()[0][-1] for warning in found.warnings] == ["1", "2", "3"]
    assert ("left no dump" in found.suspects[0].reason, (tmp_path / "made").exists()) == (True, False)


def test_a_folder_without_one_jobs_dumps_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no flight-recorder dumps"):
        explain_folder(tmp_path)
    write(tmp_path, ["all_reduce", "all_reduce"])
    assert explain_folder(tmp_path).summary == "no call is unfinished in 2 dumps"
    (tmp_path / "older_0").write_bytes((tmp_path / "nccl_trace_rank_0").read_bytes())
    with pytest.raises(InputError, match="both of rank 0"):
        explain_folder(tmp_path)


@pytest.mark.skipif(not REAL.exists(), reason="no real dumps")
@pytest.mark.parametrize(("name", "culprits"), [("gpu_error_1st", [12, 14]), ("lock_gil_1st", [9, 14])])
def test_real_hangs_of_16_gpus(name, culprits):
    assert [suspect.rank for suspect in explain_folder(REAL / name).suspects] == culprits
