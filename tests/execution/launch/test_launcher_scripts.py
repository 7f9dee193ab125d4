"""How a run ends when a script starts its ranks. A few lines of shell set torchrun's variables, so these are quick."""

import pytest

from tests.execution.launch.helpers import logs, status_once, workers
from tests.lab import python36, until

_START = """
start() {
    TORCHELASTIC_RESTART_COUNT=0 WORLD_SIZE=4 LOCAL_RANK=$1 RANK=$((2 * RANK + $1)) python3 -c "import os, time; $2"
}
"""
_SAYS = "print('step 1 loss', os.environ['RANK'])"


def _run(rankwatch, script, *options):
    return rankwatch.json("run", "-H", "n1,n2", *options, "--", "bash", "-c", _START + script, check=False)


@pytest.mark.skipif(not python36(), reason="no Python 3.6")
def test_a_ranks_last_words_reach_its_log_and_the_scripts_file_on_python_36(cluster):
    lab, rankwatch = cluster(python=python36())
    run = _run(rankwatch, f'(start 0 "{_SAYS}"; start 1 "{_SAYS}; os._exit(0)") 2>&1 | cat > out$RANK')
    assert (run["state"], [worker["loss"] for worker in workers(run)]) == ("succeeded", [0, 1, 2, 3])
    assert (lab.home / "out1").read_text() == "step 1 loss 2\nstep 1 loss 3\n"


def test_the_script_is_blamed_for_its_own_failure_after_its_ranks(rankwatch):
    run = _run(rankwatch, f'start 0 "{_SAYS}"; start 1 "{_SAYS}"; sleep 0.5; exit $((7 * RANK))')
    assert [(suspect["role"], suspect["host"]) for suspect in run["suspects"]] == [("scheduler", "n2")]
    assert (run["state"], run["failure"]["exit_code"]) == ("failed", 7)


@pytest.mark.slow
def test_a_script_that_goes_on_after_its_ranks_has_not_stalled(rankwatch):
    script = f'start 0 "{_SAYS}"; start 1 "{_SAYS}"; for i in $(seq 40); do echo uploading; sleep 0.2; done'
    assert _run(rankwatch, script, "--stall-after", "4", "--on-stall", "kill")["state"] == "succeeded"


@pytest.mark.slow
def test_ranks_that_outlive_their_script_are_waited_for_until_the_timeout(rankwatch):
    is_found = '[ -e "$RANKWATCH_PROBE/ranks/worker-$RANK-1.json" ]'
    script = f'start 0 "time.sleep(600)" & start 1 "time.sleep(600)" & until {is_found}; do sleep 0.1; done'
    run = _run(rankwatch, script, "--timeout", "4")
    assert (run["state"], len(workers(run))) == ("timed-out", 4)
    assert not rankwatch.job_processes()


@pytest.mark.slow
def test_ranks_that_came_and_went_with_no_supervisor_are_there_afterwards(rankwatch, tmp_path):
    script = f'echo before; until [ -e go ]; do sleep 0.1; done; start 0 "{_SAYS}"; start 1 "{_SAYS}"'
    _run(rankwatch, script, "--detach")
    until(lambda: logs() == ["before\n"] * 2)
    rankwatch.kill_supervisors()
    (tmp_path / "go").touch()
    assert status_once(rankwatch, lambda run: run["finished"])["state"] == "succeeded"
    assert logs() == [f"step 1 loss {rank}\n" for rank in range(4)]
    assert logs("scheduler") == ["before\n"] * 2
