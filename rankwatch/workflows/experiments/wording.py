"""What screens and commands say alike of an experiment."""

import shlex


def state_word(state: str) -> str:
    """JSON says `interrupted`. People read the same word as for a run."""
    return "unsupervised" if state == "interrupted" else state


def command_for(label: str, flag: str) -> str:
    return f"`rankwatch experiments {shlex.quote(label)} {flag}`"


def how_to_resume(label: str) -> str:
    return f"{command_for(label, '--resume')} goes on at the first unfinished stage."
