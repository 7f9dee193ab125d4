import os
import time

import pytest

from rankwatch.backends.agent import machine, procs
from rankwatch.backends.agent.wire import Refusal

pytestmark = pytest.mark.skipif(not procs.HAS_PROC, reason="needs /proc")

HERE = machine.identity()
DEAD_KEEPER = {"pid": os.getpid(), "started": -1}


@pytest.fixture
def verify(tmp_path):
    """Returns the refusal, or nothing. The keeper's record, if there is one, was last written an hour ago."""
    path = tmp_path / "state.json"
    path.touch()
    os.utime(path, (time.time() - 3600,) * 2)

    def verify(then, state):
        try:
            machine.verify(then, state, str(path))
        except Refusal as refusal:
            return str(refusal)
        return ""

    return verify


@pytest.mark.parametrize(
    ("then", "has_record", "difference"),
    [
        ({}, True, None),
        ({}, False, None),
        ({"hostname": "renamed", "machine_id": "other"}, True, None),
        ({"boot_id": "old"}, True, None),
        ({"boot_id": "old", "pid_namespace": "old"}, True, None),
        ({"boot_id": "old", "at": 0}, False, None),
        ({"boot_id": "old"}, False, "already up"),
        ({"boot_id": "old", "hostname": "login1"}, True, "host names differ"),
        ({"boot_id": "old", "machine_id": "other"}, True, "machine ids differ"),
        ({"pid_namespace": "other"}, True, "another container"),
        ({"uid": -1}, False, "another user"),
    ],
)
def test_which_machine_this_is(verify, then, has_record, difference):
    then = HERE | then
    said = verify(then, {"boot_id": then["boot_id"], "keeper": DEAD_KEEPER} if has_record else None)
    assert difference in said if difference else not said


def test_a_run_of_the_first_release_goes_by_its_host_name_and_its_keeper(verify):
    same, other = {"hostname": HERE["hostname"]}, {"hostname": "login1"}
    alive = {"pid": os.getpid(), "started": procs.look(os.getpid()).started}
    assert not verify(same, None)
    assert not verify(same, {"boot_id": "old", "keeper": DEAD_KEEPER})
    assert not verify(other, {"boot_id": HERE["boot_id"], "keeper": alive})
    for state in (None, {"boot_id": "old", "keeper": alive}, {"boot_id": HERE["boot_id"], "keeper": DEAD_KEEPER}):
        assert f"started on login1, and this is {HERE['hostname']}" in verify(other, state)
