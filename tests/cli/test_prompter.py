import os
import signal
import subprocess
import sys
import termios

import pytest

PROGRAM = """
import asyncio, fcntl, sys, termios
from rankwatch.cli.prompter import TerminalPrompter
if sys.stdin.isatty():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
print(repr(asyncio.run(TerminalPrompter().%s)))
"""


def start(call, stdin):
    streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", PROGRAM % call], **streams, text=True, start_new_session=True)


@pytest.mark.parametrize(
    ("call", "typed", "result", "shown"),
    [
        ("secret('Word? ', False)", " sésame\n", "' sésame'", ""),
        ("secret('Code? ', True)", "123\n", "'123'", "123"),
        ("secret('Word? ', False)", "\x04", "None", ""),
        ("secret('Word? ', False)", None, "", ""),
        ("confirm('Trust?')", "Yes\n", "True", "Yes"),
        ("confirm('Trust?')", "\n", "False", ""),
    ],
)
def test_a_question_on_a_real_terminal(call, typed, result, shown):
    ours, theirs = os.openpty()
    with open(ours, "r+b", 0) as screen, open(theirs, "rb", 0) as terminal, start(call, terminal) as process:
        assert b"?" in screen.read(100)
        if typed is None:
            process.send_signal(signal.SIGINT)
        else:
            screen.write(typed.encode())
        assert process.communicate()[0].strip() == result
        assert screen.readline().decode().strip() == shown
        assert termios.tcgetattr(terminal)[3] & termios.ECHO


def test_with_no_terminal_it_gives_up():
    assert start("secret('Word? ', False)", subprocess.DEVNULL).communicate()[0] == "None\n"
