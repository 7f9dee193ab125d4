"""Every format that we know reads right."""

import pytest

from rankwatch.metrics.names import COMMON
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.series import whole
from rankwatch.metrics.source import choose_by
from rankwatch.profiles.catalog import load_profile, profile_names
from rankwatch.snapshots.values import named_snapshots
from tests.metrics.parsing.sampled import SAMPLES, read


def describe(reader, also):
    lines = []
    for (name, rank), series in reader.series.items():
        if name in COMMON or name in also:
            points = [
                f"{value:g}" + (f"@{place}" if (place := _place(whole(step), whole(epoch))) else "")
                for value, step, epoch in zip(series.values, series.steps, series.epochs, strict=True)
            ]
            kind = ["whole" if series.whole_job else "summed"] * (name == "speed")
            lines.append(" ".join([name if rank is None else f"{name}#{rank}", *kind, *points]))
    if saved := named_snapshots([reader], choose_by([reader])):
        lines.append(" ".join(["saved", *(s.path if s.value is None else f"{s.path}={s.value:g}" for s in saved)]))
    return sorted(lines)


def _place(step, epoch):
    return ("" if epoch is None else f"{epoch}:") + ("" if step is None else str(step))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.title)
def test_sample(sample):
    named = {line.split()[0].partition("#")[0] for line in sample.expected}
    assert describe(read(sample.log), named) == sorted(sample.expected)


def test_every_format_has_a_sample():
    plans = (log_formats().plan(line) for sample in SAMPLES for line in sample.log.splitlines())
    used = {plan.rule.format for plan in plans if plan}
    assert used == {name for name in profile_names() if load_profile(name).log}
