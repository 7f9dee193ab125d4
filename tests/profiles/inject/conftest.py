import os
import subprocess
import sys
import textwrap

import pytest

from tests.lab import python36
from tests.profiles.inject.jobs import inject_folder


@pytest.fixture(params=["ours", "3.6"])
def python(request, tmp_path):
    """Runs code as a job's worker would be run. `tmp_path / "user"` is the user's own PYTHONPATH."""
    program = sys.executable if request.param == "ours" else python36()
    if program is None:
        pytest.skip("needs Python 3.6")
    (tmp_path / "user").mkdir()
    path = os.pathsep.join(map(str, (inject_folder(tmp_path), tmp_path / "user")))

    def run(code, **variables):
        command, env = [program, "-c", textwrap.dedent(code)], {**os.environ, "PYTHONPATH": path, **variables}
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result

    return run
