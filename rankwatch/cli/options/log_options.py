"""The options of the commands that read logs."""

import argparse
from collections.abc import Sequence

from rankwatch.api.log_files import LogFile
from rankwatch.cli import output

PATTERN_HINT = (
    "To read another format, name what its lines hold, as in\n"
    "  --pattern 'update (?P<step>\\d+) objective (?P<loss>\\S+)'\n"
    "The groups step, epoch, speed, loss, test_loss, test_accuracy and snapshot are known; any other is a series.\n"
    "To keep it, put it in a TOML file as `pattern` under [[log]], and give --profile FILE.\n"
    "`rankwatch metrics --explain` suggests patterns for the lines that nothing reads."
)


def add_format_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="P", help="try this log format first: a name, or a TOML file")
    parser.add_argument(
        "--pattern",
        action="append",
        default=[],
        metavar="REGEX",
        help="also read lines that match this; name its groups, as in (?P<loss>\\S+); may be repeated",
    )


def say_nothing_matched(files: Sequence[LogFile], suggests: bool = True) -> None:
    for file in files[:5]:
        if file.last_line:
            output.say(f"No value was recognised in {file.name}. It ends:\n  {file.last_line[:200]}")
        else:
            output.say(f"{file.name} holds no values." if file.stands_alone else f"{file.name} is empty.")
    if suggests and any(file.last_line for file in files):
        output.say(PATTERN_HINT)
