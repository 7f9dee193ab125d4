"""A process that survives KILL cannot be had on demand, so the agent's answer is a stand-in."""

import pytest

from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.killing import kill_run
from rankwatch.execution.launch.launcher import launch_first
from rankwatch.job.options import make_job
from rankwatch.store.run import create_run
from rankwatch.supervisor.handle import RunHandle
from rankwatch.supervisor.restarting import restart


async def test_a_survivor_is_reported_and_nothing_starts_on_top_of_it():
    run = create_run(make_job({"command": ["false"], "restarts": 3}))
    async with fleet_for(run.job) as fleet:
        real_call = fleet.call

        async def call(host, op, **arguments):
            reply = await real_call(host, op, **arguments)
            stuck = [{"pid": 77, "state": "D", "command": "train.py"}]
            return reply | {"survivors": stuck} if op == "ending.kill" else reply

        fleet.call = call
        await launch_first(run, fleet)
        async with RunHandle(run, fleet=fleet) as handle:
            view = await handle.until(lambda view: view.finished)
            assert (view.state, "survived the kill" in view.reason) == ("failed", True)
            with pytest.raises(RankwatchError, match="pid 77 on localhost"):
                await restart(handle)
        assert await kill_run(run, fleet) == ["pid 77 on localhost survived KILL (state D)"]
    assert len(run.attempts()) == 1
