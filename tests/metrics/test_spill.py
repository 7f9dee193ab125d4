"""A log prints the same whether or not its series had to leave memory."""

import tempfile

import pytest

from rankwatch.api.series import series_of
from rankwatch.cli.plain import series_text
from rankwatch.metrics import log_files, spill
from rankwatch.metrics.parsing.catalog import log_formats


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """The count starts again in the middle of the second, so its total is no total."""
    monkeypatch.setattr(spill, "_MOST_POINTS", 200)
    monkeypatch.setattr(log_files, "_CHUNK", 3000)
    for name, steps in (("a.log", range(700)), ("b.log", [*range(400), *range(900)])):
        lines = (f"step {step}/1000 loss={'nan' if step == 99 else step * 37 % 101 / 8} lr=0.5\n" for step in steps)
        (tmp_path / name).write_text("".join(lines))
    return [str(tmp_path / "a.log"), str(tmp_path / "b.log")]


def printed(logs, capsys, spills):
    found = series_of(log_files.read_log_files(logs, log_formats(), spills=spills))
    series_text.print_summary([found])
    series_text.print_csv([found])
    series_text.print_json([found], explains=False)
    return capsys.readouterr(), len(found.series[0])


@pytest.mark.parametrize("chosen", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_the_output_is_the_same(logs, capsys, chosen):
    (whole, points), (spilled, held) = (printed(logs[chosen], capsys, spills) for spills in (False, True))
    assert spilled == whole
    assert held < 300 < points


def test_with_no_temporary_folder_all_stays_in_memory(logs, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert printed(logs, capsys, spills=True) == printed(logs, capsys, spills=False)
