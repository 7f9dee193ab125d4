"""Sweeps that no command line can ask for."""

import os
from contextlib import chdir
from unittest import mock

from rankwatch.job.options import read_options
from rankwatch.structs import replace
from rankwatch.workflows.sweeps.planning import plan_scale
from rankwatch.workflows.sweeps.results import create_sweep


def store_with_one_short_limit(rankwatch, options, gpu_count, point, seconds):
    """Store a sweep, for --resume. Only `point` has the limit, so that a busy machine times out no other."""
    with mock.patch.dict(os.environ, rankwatch.env), chdir(rankwatch.cwd):
        plan = plan_scale(read_options(options, rankwatch.cwd / "job.toml"), [], {"gpu_count": gpu_count})
    limited = {point: {"timeout": seconds}}
    trials = [replace(trial, changes=trial.changes | limited.get(trial.label, {})) for trial in plan.trials]
    create_sweep(replace(plan, trials=trials))
