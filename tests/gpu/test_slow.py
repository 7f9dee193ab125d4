"""Slow ranks under NCCL, where a rank that waits spins, and not where it made the call."""

import pytest

from tests.e2e.test_slow import traced_straggler
from tests.profiles.inject.jobs import needs

pytestmark = pytest.mark.gpu


def stragglers(rankwatch):
    found = rankwatch.json("slow", "last", "--seconds", 4)["stragglers"]
    return [(slow["rank"], slow["where"].split()[0]) for slow in found]


@pytest.mark.parametrize("flag", ["", "--compile", "--fsdp"])
def test_a_rank_that_reads_slowly_is_named(rankwatch, launch, flag):
    launch(f"ddp.py slow-reader --steps 9999 {flag}").until_training(15)
    assert stragglers(rankwatch) == [(1, "read_batch")]
    assert traced_straggler(rankwatch)[0] == 1


def test_a_rank_that_is_slow_on_its_gpu_is_named_by_a_trace(rankwatch, launch):
    launch("ddp.py slow-gpu --steps 9999").until_training(15)
    assert 0 not in dict(stragglers(rankwatch))
    assert traced_straggler(rankwatch) == (1, "forward")


@needs("lightning")
def test_lightning_is_followed_traced_and_resumed(rankwatch, launch):
    job = launch("with_lightning.py")
    job.until(lambda run: (run["step"] or 0) > 25 and run["loss"] is not None)
    assert stragglers(rankwatch) == [(1, "__getitem__")]
    assert traced_straggler(rankwatch) == (1, "batch_read")
    assert rankwatch.json("restart", job.id)["snapshot"].endswith(".ckpt")
    assert job.until(lambda run: run["attempt"] == 2 and run["loss"] is not None)["step"] > 40
