"""The real command line in a real terminal: which bytes reach it, and every way of leaving."""

import re
import shutil
import signal

import pytest

from rankwatch.store.run import find_run
from tests.lab import Terminal
from tests.lab.jobs import program

HOSTILE = r"""
    out = sys.stdout.buffer
    for step, value in enumerate(["1.5", "nan", "inf", "-inf", "1e308", "0.5"]):
        out.write(f"step {step} loss={value} speed={value}\n".encode())
    out.write(b'{"step": 7, "[@click=app.quit]EVIL\\u001b]0;EVIL\\u0007[/]": 1, "loss": 0.4}\n')
    out.write(b"Saved checkpoint to [blink]\x1b[8;1;1tEVIL-7.pt\n")
    out.write(b"x" * 3_000_000 + b"\n")
    out.write(b"\x1b]0;EVIL\x07 \x1b]52;c;RVZJTA==\x07 \x1b]8;;http://localhost/EVIL\x1b\\link \x1bP+qEVIL\x1b\\\n")
    out.write(b"\x1bc \x1b[8;1;1t \x1b[6n \x1b[5m \x1b(0 \x0e \x05 \x07\x07 \xc2\x9b6n \x9b6n \xe2\x80\xae \x00\n")
    out.write(b"\xff\xfe\xc3 [bold red]markup[/nothing] [@click=app.quit]\n")
    out.flush()
    await_file("stop")
    raise RuntimeError("\x1b]0;EVIL\x07[/] at last")
"""
# All that the app may send besides text: colours, cursor moves, its own modes, the pointer's shape, and one notice.
OURS = re.compile(
    r"\x1b\[(?:[34]8;[25](?:;\d+)+|[0-47]|[349][0-79]|10[0-7])(?:;(?:[34]8;[25](?:;\d+)+|[0-47]|[349][0-79]|10[0-7]))*m"
    r"|\x1b\[\d+;\d+H|\x1b\[\?\d+(?:[hl]|\$p)|\x1b\[[<>]\d*u|\x1b\]22;\w*\x07|\x1b\]9;rankwatch: [\w .-]+\x1b\\"
)


def test_a_hostile_log_leaves_the_app_running_and_the_terminal_untouched(rankwatch, monkeypatch):
    monkeypatch.delenv("VTE_VERSION", raising=False)
    terminal = Terminal(rankwatch, "run", "--name", "job", *program(HOSTILE), size=(120, 40))
    terminal.sees("\ufffd [bold red]markup[/nothing] [@click=app.quit]")
    for key, words in (("2", "log: all ranks"), ("3", "↑↓ choose"), ("5", "EVIL-7.pt"), ("6", "this run's hosts")):
        terminal.press(key)
        terminal.sees(words)
    (rankwatch.cwd / "stop").touch()
    terminal.sees("q quit")
    for key, words in (("7", "[/] at last"), ("w", "First failure"), ("q", "in full")):
        terminal.press(key)
        terminal.sees(words)
    terminal.press("q")
    assert terminal.exit_status() == 1
    text = terminal.received.decode()
    assert text.count("\x1b]9;rankwatch: Run job has failed\x1b\\") == 1
    rest = OURS.sub("", text[text.index("\x1b[?1049h") :])
    assert re.findall("[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e].{0,12}", rest, re.DOTALL)[1:] == []
    assert rest.count("\x07") == 1  # our own bell


@pytest.mark.slow
@pytest.mark.parametrize("way", ["q", "ctrl-c", "SIGTERM", "closed terminal"])
def test_leaving_hands_the_run_over(rankwatch, way):
    terminal = Terminal(rankwatch, "run", "-H", "n1", *program("train(pace=0.01)"))
    terminal.sees("loss=0.0")
    if way == "closed terminal":
        terminal.hang_up()
        terminal.popen.wait(60)
    else:
        if way == "SIGTERM":
            terminal.popen.send_signal(signal.SIGTERM)
        elif way == "ctrl-c":
            terminal.press("\x03")
            terminal.sees("leave it running")
            terminal.press("l")
        else:
            terminal.press("q")
        terminal.sees("goes on. `rankwatch watch")
        terminal.exit_status()
    assert terminal.popen.returncode == 0
    assert find_run("last").is_supervised()
    assert rankwatch.json("status", "last")["state"] == "running"


@pytest.mark.slow
def test_ctrl_c_can_kill_and_says_so(rankwatch):
    terminal = Terminal(rankwatch, "run", "--name", "job", "-H", "n1", *program("train()"))
    terminal.sees("loss=0.")
    terminal.press("\x03")
    terminal.sees("kill it")
    terminal.press("k")
    terminal.sees("job is killed. All its processes are gone.")
    assert terminal.exit_status() == 1
    assert b"goes on. `" not in terminal.received
    assert rankwatch.job_processes() == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
def test_a_shell_on_a_host_borrows_the_terminal_and_gives_it_back(rankwatch):
    rankwatch("hosts", "add", "lab", "n2")
    with Terminal(rankwatch) as terminal:
        terminal.sees("No runs yet")
        terminal.press("h")
        terminal.sees("1 up")
        terminal.press("s")
        terminal.shows(r"(?s)A shell on n2\. Type exit to return.*[$#] ")
        terminal.press('echo "from $SSH_CONNECTION"; exit\n')
        terminal.sees("from 127.")
        terminal.sees("1 up")
        terminal.press("q")
        terminal.sees("No runs yet")
