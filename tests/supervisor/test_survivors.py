"""A process that survives KILL cannot be had on demand, so the agent's answer is a stand-in."""

import pytest

from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.killing import kill_run
from rankwatch.execution.launch.launcher import launch_first
from rankwatch.job.options import make_job
from rankwatch.store.run import create_run
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.restarting import restart


async def test_a_survivor_is_reported_and_nothing_starts_on_top_of_it():
    run = create_run(make_job({"command": ["false"], "restarts": 3}))
    async with fleet_for(run.job) as fleet:
        real_call = fleet.call

        async def call(host, op, data=b"", **arguments):
            reply = await real_call(host, op, data, **arguments)
            stuck = [{"pid": 77, "state": "D", "command": "train.py"}]
            return reply | {"survivors": stuck} if op == "ending.kill" else reply

        fleet.call = call
        await launch_first(run, fleet)
        async with Supervisor(run, fleet) as supervisor:
            status = await supervisor.until(lambda status: status.finished)
            assert (status.state, "survived the kill" in status.reason) == ("failed", True)
            with pytest.raises(RankwatchError, match="pid 77 on localhost"):
                await restart(supervisor)
        assert await kill_run(run, fleet) == ["pid 77 on localhost survived KILL (state D)"]
    assert len(run.attempts()) == 1
