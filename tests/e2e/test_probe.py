"""What the probe in a rank reports, all the way to the commands."""

from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.probe.records import Fault
from rankwatch.store.run import StoredRun
from tests.lab.jobs import Job


def test_each_ranks_records_reach_the_index(rankwatch):
    job = Job(rankwatch, "import rankwatch_records; rankwatch_records.write('fault', hook=str(RANK), error='')")
    assert job.wait()["state"] == "succeeded"
    index = MetricsIndex(StoredRun(rankwatch.home / "runs" / job.id))
    index.catch_up()
    assert [probe.latest(Fault).hook for probe in index.attempts[0].probes] == ["0", "1"]
