import os

import pytest

from rankwatch.backends.agent import files


@pytest.fixture
def run(tmp_path):
    for name in ("1/host-0", "work/snapshots", "notes"):
        (tmp_path / "run" / name).mkdir(parents=True)
    return tmp_path / "run"


def test_only_attempts_and_the_working_folder_are_removed(run):
    assert files.forget(str(run.parent), "run") == str(run / "work")
    assert sorted(os.listdir(run)) == ["notes", "work"]
    assert files.forget(str(run.parent), "run", work=True) is None
    assert os.listdir(run) == ["notes"]
    assert files.forget(str(run.parent), "gone") is None


def test_what_cannot_be_removed_is_an_error(run, monkeypatch):
    def refuse(path, **_):
        raise PermissionError(13, "Permission denied", path)

    # No mode stops root.
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(os, "rmdir", refuse)
        files.forget(str(run.parent), "run")
