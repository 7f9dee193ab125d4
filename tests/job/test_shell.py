"""What is said of a shell's arguments is compared with what the real shell does."""

import shlex
import shutil
import subprocess

import pytest

from rankwatch.job.shell import swallowing_shell

ADDED = ["--resume", "m_20.pt"]


@pytest.mark.parametrize(
    "line",
    [
        "echo",
        "echo -c sh",
        "sh -c echo",
        "bash -lc 'cd / && echo'",
        "env A=1 /bin/bash -euo pipefail -c 'echo | cat'",
        "bash --norc -c -e echo name",
        """sh -c 'echo "$@"'""",
        """sh -c 'echo "$@"' sh""",
        """sh -c 'echo "$0" "$@"'""",
        """bash -c 'echo "it'"'"'s" ${1} $2 "'"'"'"' name""",
        """sh -c "echo a | awk '{print $1}'" sh""",
    ],
)
def test_arguments_are_called_swallowed_exactly_when_the_program_does_not_get_them(line):
    command = shlex.split(line)
    if "bash" in line and not shutil.which("bash"):
        pytest.skip("bash is not installed")
    printed = subprocess.run([*command, *ADDED], capture_output=True, text=True, check=True).stdout
    assert bool(swallowing_shell(command, ADDED)) == (" ".join(ADDED) not in printed)
