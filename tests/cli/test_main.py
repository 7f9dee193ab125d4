import shlex
import shutil
import subprocess

import pytest

from rankwatch import __version__
from rankwatch.cli import main


def command_in(line):
    """The words of the rankwatch command in a line of shell."""
    line = line.partition("rankwatch ")[2].partition(')"')[0]
    words = shlex.split(line, comments=True)
    return words[: min((words.index(end) for end in ("|", ">", "&&") if end in words), default=len(words))]


@pytest.mark.parametrize("name", main.COMMANDS)
def test_each_help_has_examples_that_parse(name, capsys):
    with pytest.raises(SystemExit):
        main.main([name, "--help"])
    examples = [
        line for line in capsys.readouterr().out.partition("examples:\n")[2].splitlines() if "rankwatch " in line
    ]
    assert examples
    for example in examples:
        assert main.parse(command_in(example)).handler


@pytest.mark.parametrize(("words", "meant"), [(["stauts"], "status"), (["run", "--detatch"], "--detach")])
def test_a_mistyped_name_gets_a_suggestion(words, meant, capsys):
    assert main.main(words) == 2
    assert f"Did you mean {meant}?" in capsys.readouterr().err


def test_version_and_a_json_error(capsys):
    assert (main.main(["--version"]), capsys.readouterr().out) == (0, f"rankwatch {__version__}\n")
    assert main.main(["status", "nothing", "--json"]) == 2
    assert capsys.readouterr().out.startswith('{"error": "There is no run')


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh"])
def test_completion_is_valid_in_its_shell(shell, capsys, tmp_path):
    assert main.main(["completion", shell]) == 0
    script = tmp_path / "script"
    script.write_text(capsys.readouterr().out)
    assert "stall-after" in script.read_text()
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    subprocess.run([shell, "-n", script], check=True)


def test_the_debug_log_tells_of_hosts_and_keeps_secrets(rankwatch, tmp_path):
    rankwatch("run", "-H", "n1", "--debug-log", "debug.log", "--env", "KEY", "--", "true", env={"KEY": "hunter2"})
    log = (tmp_path / "debug.log").read_text()
    assert (__version__ in log, "n1" in log, "hunter2" in log) == (True, True, False)
