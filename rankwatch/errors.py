"""Errors that a user can act on. The message names the cause and the remedy."""


class RankwatchError(Exception):
    """An operation failed."""

    exit_status = 1


class InputError(RankwatchError):
    """Wrong usage, or input that cannot be used."""

    exit_status = 2


def did_you_mean(word: str, choices: list[str]) -> str:
    """A sentence to append to an error about a mistyped name; empty when nothing is close."""
    import difflib

    close = difflib.get_close_matches(word, choices, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def describe(error: Exception) -> str:
    """An OSError without its number."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
