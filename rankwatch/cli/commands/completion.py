"""Print a script that completes rankwatch's commands and flags in your shell."""

import argparse

from rankwatch.cli import main, output

EXAMPLES = [
    "rankwatch completion bash > ~/.local/share/bash-completion/completions/rankwatch",
    "rankwatch completion zsh > ~/.zfunc/_rankwatch",
    "rankwatch completion fish > ~/.config/fish/completions/rankwatch.fish",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))


def run(args: argparse.Namespace) -> int:
    import shtab

    parser = argparse.ArgumentParser(prog="rankwatch")
    commands = parser.add_subparsers()
    for name, summary in main.COMMANDS.items():
        main.configure(commands.add_parser(name, help=summary), name)
    script = shtab.complete(parser, args.shell)
    if args.json:
        output.print_json({"shell": args.shell, "script": script})
    else:
        print(script)
    return 0
