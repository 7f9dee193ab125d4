import pytest

from tests.workflows.experiments.helpers import write_project


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path)
    return tmp_path


@pytest.fixture
def folder(project):
    return project / "experiments/g/one"
