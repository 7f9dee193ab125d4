"""Print a script that completes commands, flags, files, runs, profiles and host lists in your shell."""

import argparse
import re

from rankwatch.cli import main, output
from rankwatch.errors import InputError

EXAMPLES = [
    "rankwatch completion bash > ~/.local/share/bash-completion/completions/rankwatch",
    "rankwatch completion zsh > ~/.zfunc/_rankwatch",
    "rankwatch completion fish > ~/.config/fish/completions/rankwatch.fish",
]

_SHELLS = ("bash", "zsh", "fish", "tcsh")
# Shells expand what they are offered, and a run's name is the user's text.
_PLAIN_WORD = re.compile(r"[\w@][\w.+-]*")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", choices=_SHELLS)
    parser.add_argument("--names", choices=("runs", "profiles", "lists"), help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if args.names:
        print(*filter(_PLAIN_WORD.fullmatch, _names(args.names)), sep="\n")
    elif args.shell is None:
        raise InputError(f"Name the shell: {', '.join(_SHELLS)}. See `rankwatch completion --help`.")
    elif args.json:
        output.print_json({"shell": args.shell, "script": _script(args.shell)})
    else:
        print(_script(args.shell))
    return 0


def _names(kind: str) -> list[str]:
    """What the script asks for at each press of Tab."""
    from rankwatch.api import names

    return {"runs": names.of_runs, "profiles": names.of_profiles}.get(kind, names.of_host_lists)()


def _script(shell: str) -> str:
    import shtab

    completers = _completers()
    parser = argparse.ArgumentParser(prog="rankwatch")
    for flag in ("--read-only", "--version"):
        parser.add_argument(flag, action="store_true")
    commands = parser.add_subparsers()
    for name, summary in main.COMMANDS.items():
        main.configure(command := commands.add_parser(name, help=summary), name)
        command.description = summary
        for action in command._actions:
            known = completers.get(action.dest) or completers.get(str(action.metavar))
            if isinstance(action.metavar, str) and re.fullmatch(r"[a-z]+(\|[a-z]+)+", action.metavar):
                action.choices = action.metavar.split("|")
            elif known and action.nargs != 0:
                vars(action)["complete"] = known
    script = str(shtab.complete(parser, shell))
    # As shtab writes a list of arguments, zsh completes only its first: nothing after `--`, and no second log.
    return re.sub(r'(?m)^  "\(\*\)::?', '  "*:', script) if shell == "zsh" else script


def _completers() -> dict[str, object]:
    """By an argument's name, or else its placeholder."""
    import shtab

    return {
        "sources": _offer("runs", and_files=True),
        "RUN": _offer("runs"),
        "profile": _offer("profiles", and_files=True),
        "hosts": _offer("lists"),
        **dict.fromkeys(("FILE", "JOB.toml", "PATH"), shtab.FILE),
        **dict.fromkeys(("DIR", "D", "FOLDER"), shtab.DIRECTORY),
    }


def _offer(kind: str, and_files: bool = False) -> dict[str, object]:
    """Like `shtab.cmd`, whose zsh form runs every such command as the script loads."""
    ask, function = f"rankwatch completion --names {kind}", f"_rankwatch_{kind}{'_and_files' if and_files else ''}"
    files = {"bash": '; compgen -f -- "$1"', "zsh": "; _files", "fish": "; __fish_complete_path (commandline -ct)"}
    also = files if and_files else dict.fromkeys(files, "")
    return {
        "bash": function,
        "zsh": function,
        "fish": f"({ask}{also['fish']})",
        "tcsh": "f" if and_files else f"`{ask}`",
        "preamble": {
            "bash": f'{function}() {{ compgen -W "$({ask})" -- "$1"{also["bash"]}; }}',
            "zsh": f"{function}() {{ compadd -- $({ask}){also['zsh']}; }}",
        },
    }
