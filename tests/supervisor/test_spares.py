import pytest

from rankwatch.store.diagnosis import Collective, CollectiveKind, Diagnosis, Failure, Suspect, Whose
from rankwatch.supervisor.retrying import hosts_at_fault, is_same_exception


def failed(whose, host="n2", summary="it broke"):
    return Diagnosis(
        (Suspect("worker", 1, host, summary),), failure=Failure("any", summary, "", host=host, whose=whose)
    )


STALLED = Diagnosis((Suspect("worker", 1, "n2", "asleep"),))
MISMATCHED = Diagnosis(
    STALLED.suspects, collective=Collective(CollectiveKind.MISMATCH, "barrier", 4, (0, 1), (0,), (1,))
)


@pytest.mark.parametrize(
    ("latest", "earlier", "replaced"),
    [
        (failed(Whose.MACHINE), [], ["n2"]),
        (failed(Whose.NETWORK), [], ["n2"]),
        (Diagnosis((Suspect("host", None, "n2", "it rebooted"),)), [], ["n2"]),
        (failed(None), [], []),
        (STALLED, [failed(None, "n1"), None], []),
        (STALLED, [failed(None)], ["n2"]),
        (failed(Whose.SETUP), [failed(Whose.SETUP)], ["n2"]),
        (STALLED, [failed(Whose.CODE)], []),
        (failed(Whose.CODE), [STALLED], []),
        (MISMATCHED, [MISMATCHED], []),
        (None, [STALLED], []),
    ],
)
def test_which_hosts_a_spare_replaces(latest, earlier, replaced):
    assert hosts_at_fault(latest, earlier) == replaced


def test_only_the_same_bug_is_the_same_exception():
    assert is_same_exception(failed(Whose.CODE), failed(Whose.CODE, "n1"))
    assert not is_same_exception(failed(Whose.CODE), failed(Whose.CODE, summary="another"))
    assert not is_same_exception(failed(Whose.MACHINE), failed(Whose.MACHINE))
    assert not is_same_exception(None, failed(Whose.CODE))
