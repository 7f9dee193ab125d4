"""Whether a restarted job took its snapshot, from tables."""

import pytest

from rankwatch.metrics.probe.records import SaveBegun
from rankwatch.store.attempt import ResumedFrom
from rankwatch.supervisor.resume_check import Evidence, verdict


def given(name, step, **evidence):
    return Evidence(ResumedFrom(step, f"/ck/{name}", "n1"), **evidence)


def saving(name):
    return SaveBegun(0, 1, f"/ck/{name}", updates=5)


def counting(start, scratch=(-1, 10)):
    return {"start": start, "start_from_scratch": scratch}


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (given("m_200.pt", 200), "unknown"),
        (given("m_200.pt", 200, loads=["/ck/m_200.pt"], **counting((-1, 10))), "confirmed"),
        (given("m_200_rank0.pt", 200, loads=["/ck/m_200_rank3.pt"]), "confirmed"),
        (given("step_200", 200, loads=["/scratch/step_200/model.pt"]), "confirmed"),
        (given("m_200.pt", 200, loads=["/ck/m_100.pt", "/base.pt"]), "unknown"),
        (given("m_200.pt", 200, **counting((-1, 210))), "confirmed"),
        (given("m_200.pt", 200, **counting((-1, 110))), "unknown"),  # It found an older one by itself.
        (given("m_200.pt", 200, **counting((-1, 10))), "ignored"),
        (given("m_10.pt", 10, **counting((-1, 10))), "unknown"),  # Either way it would log step 10.
        (given("m_200.pt", 200, counts_go_on=False, **counting((-1, 10))), "unknown"),
        (given("net-0003.params", 3, **counting((3, 20), (0, 20))), "confirmed"),
        (given("net-0003.params", 3, **counting((0, 20), (0, 20))), "ignored"),
        (given("m_200.pt", 200, first_save=saving("m_100.pt")), "ignored"),
        (given("m_200.pt", 200, first_save=saving("m_300.pt")), "unknown"),
        (given("last.pt", 200, first_save=saving("last.pt"), was_saved_under_probe=True), "ignored"),
        (given("last.pt", 200, first_save=saving("last.pt"), was_saved_under_probe=True, loads=["/a.pt"]), "unknown"),
        (
            given("model.safetensors", 200, first_save=saving("model.safetensors"), was_saved_under_probe=True),
            "unknown",
        ),
    ],
)
def test_verdicts(evidence, expected):
    assert verdict(evidence) == expected
