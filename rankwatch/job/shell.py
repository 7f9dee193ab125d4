"""Whether arguments that are added to a command get past a `sh -c` in it."""

import os
import re
from collections.abc import Sequence

from rankwatch.errors import InputError

_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh", "fish")
_TAKES_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_SINGLE_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|'[^']*'""")


def swallowing_shell(command: Sequence[str], added: Sequence[str]) -> str | None:
    """The shell that would keep `added` from the program. The word behind its script is $0, which "$@" leaves out."""
    for at, word in enumerate(command):
        shell = os.path.basename(word)
        if added and shell in _SHELLS and (inline := _inline_script(command[at + 1 :])):
            script = _SINGLE_QUOTED.sub(r"\1", inline[0])
            has_name = len(inline) > 1 or added[0] in ("_", "--", shell)
            if not re.search(r"\$\{?([@*1-9]|argv)" if has_name else r"\$\{?(0|argv)", script):
                return shell
    return None


def check_reach(command: Sequence[str], resume_args: Sequence[str]) -> None:
    if shell := swallowing_shell(command, resume_args):
        raise InputError(f"--resume-args would not reach the program: `{shell} -c` keeps them. {remedy(shell)}")


def remedy(shell: str) -> str:
    return f"Launch it as `{shell} -c 'PROGRAM \"$@\"' {shell}`, or move the shell's work to --setup."


def _inline_script(words: Sequence[str]) -> Sequence[str]:
    """Of a shell's arguments, the script of -c and those behind it. Empty without -c."""
    at, is_inline = 0, False
    while at < len(words) and words[at].startswith(("-", "+")):
        is_inline |= bool(re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*|--command", words[at]))
        at += 2 if _TAKES_VALUE.fullmatch(words[at]) else 1
    return words[at:] if is_inline else []
