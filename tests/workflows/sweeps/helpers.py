"""Sweeps that no command line can ask for."""

import os
from contextlib import chdir
from dataclasses import replace
from unittest import mock

from rankwatch.job.options import read_options
from rankwatch.workflows.sweeps.recipes import scale_recipe
from rankwatch.workflows.sweeps.results import create_sweep


def store_with_one_short_limit(rankwatch, options, gpu_count, point, seconds):
    """Store a sweep, for --resume. Only `point` has the limit, so that a busy machine times out no other."""
    with mock.patch.dict(os.environ, rankwatch.env), chdir(rankwatch.cwd):
        recipe = scale_recipe(read_options(options, rankwatch.cwd / "job.toml"), [], {"gpu_count": gpu_count})
    limited = {point: {"timeout": seconds}}
    trials = [replace(trial, changes=trial.changes | limited.get(trial.label, {})) for trial in recipe.trials]
    create_sweep(replace(recipe, trials=trials))
