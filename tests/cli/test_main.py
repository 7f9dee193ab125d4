import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rankwatch import __version__
from rankwatch.cli import main
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.store.run import create_run
from tests.lab import Rankwatch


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


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("stauts", "Did you mean status?"),
        ("stop last", "Did you mean kill?"),
        ("--verison", "Did you mean --version?"),
        ("run --detatch", "Did you mean --detach?"),
        ("run --profile troch -- true", "Did you mean torch?"),
        ("hosts chek", "Did you mean check?"),
        ("hosts check lba", "Did you mean lab?"),
        ("run train.py", "rankwatch run -- python train.py"),
        ("run python train.py --steps 3", "--steps. Put -- before"),
        ("scale python train.py", "too many. Put -- before your own command"),
        ("run -H n1 n2 -- true", "-H n1,n2"),
        ("pipeline job.toml --resume", "--resume-experiment-id"),
        ("--read-only kill last", "goes only with"),
        ("run --resume-args={snapshto} -- true", "Did you mean snapshot?"),
        ("status last extra", "'extra' is one argument too many"),
    ],
)
def test_a_mistake_gets_advice(words, advice, capsys):
    saved.add("lab", [Host("n1")])
    assert main.main(words.split()) == 2
    assert advice in capsys.readouterr().err


def test_help_takes_a_command(capsys):
    with pytest.raises(SystemExit):
        main.main(["help", "kill"])
    assert "--grace" in capsys.readouterr().out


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


ASK = {
    "bash": """source ./script; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _shtab_rankwatch
               printf '%s\\n' "${COMPREPLY[@]}" """,
    "fish": 'source ./script; complete -C "$LINE"',
}


@pytest.mark.parametrize("shell", ASK)
def test_tab_offers_runs_and_files_but_no_name_that_a_shell_would_run(shell, capsys, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    for name in ("train", "tr$(touch ran)"):
        create_run(Job(["true"], [Host("n1")], name))
    (tmp_path / "trace.log").touch()
    main.main(["completion", shell])
    (tmp_path / "script").write_text(capsys.readouterr().out)
    env = os.environ | {"LINE": "rankwatch watch tra", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    offered = subprocess.check_output([shell, "-c", ASK[shell]], cwd=tmp_path, env=env, text=True)
    assert {"trace.log", "train"} <= {line.partition("\t")[0] for line in offered.splitlines()}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("line", ["rankwatch run -H n1 -- python tra", "rankwatch watch other.log tra"])
def test_zsh_completes_every_word_of_a_list(line, capsys, tmp_path):
    if not shutil.which("zsh"):
        pytest.skip("zsh is not installed")
    main.main(["completion", "zsh"])
    (tmp_path / "_rankwatch").write_text(capsys.readouterr().out)
    (tmp_path / "train.py").touch()
    typing = """zmodload zsh/zpty; zpty shell zsh -f
                zpty -w shell 'fpath=(. $fpath); autoload compinit; compinit -uD; echo ready$?'
                zpty -r shell seen '*ready0*'; zpty -wn shell "$LINE"$'\\t'; zpty -r shell seen '*train.py*'"""
    env = os.environ | {"LINE": line, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.run(["zsh", "-fc", typing], cwd=tmp_path, env=env, timeout=60).returncode == 0


def test_zsh_asks_for_no_names_until_they_are_wanted(capsys):
    main.main(["completion", "zsh"])
    asking = [line for line in capsys.readouterr().out.splitlines() if "$(rankwatch" in line]
    assert asking and all(line.startswith("_rankwatch_") for line in asking)


def test_text_that_the_terminal_cannot_show_is_no_error(home):
    with closing(Rankwatch(home, {"PYTHONIOENCODING": "ascii"})) as rankwatch:
        assert "caf" in rankwatch("hosts", "list", "-H", "café").stdout


def test_the_debug_log_tells_of_hosts_and_keeps_secrets(rankwatch, tmp_path):
    rankwatch("run", "-H", "n1", "--debug-log", "debug.log", "--env", "KEY", "--", "true", env={"KEY": "hunter2"})
    log = (tmp_path / "debug.log").read_text()
    assert (__version__ in log, "n1" in log, "hunter2" in log) == (True, True, False)
