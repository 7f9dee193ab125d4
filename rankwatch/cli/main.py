"""The entry point. Only the chosen command's module is imported, so that start-up stays quick."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from typing import NoReturn

from rankwatch import __version__
from rankwatch.errors import InputError, RankwatchError, did_you_mean

# Each name is a module in cli/commands with EXAMPLES, configure(parser) and run(args).
COMMANDS = {
    "demo": "train a small real model on this machine, and watch it",
    "run": "launch a job and watch it",
    "rerun": "launch an earlier run's job again, with changes",
    "watch": "attach to a run, or follow logs that something else writes",
    "ls": "list the runs",
    "status": "show a run's state and its processes",
    "wait": "wait until a run ends",
    "logs": "print a run's logs",
    "metrics": "print the series in a run or in log files",
    "snapshots": "rank, pick, fetch and prune snapshots",
    "why": "say why a job stalled or failed",
    "slow": "sample a live run, and say which rank is slow, where and why",
    "kill": "end a run or one rank, and confirm it",
    "restart": "end what is left of a run and start its next attempt",
    "stale": "find and end leftover processes",
    "rm": "forget an ended run, here and on its hosts",
    "hosts": "show, check, test and edit host lists",
    "trace": "time the phases of each step, and show which rank is slow in which",
    "scale": "measure how throughput grows with devices",
    "bandwidth": "measure how fast MXNet's kvstore moves gradients",
    "sparse": "measure where a sparse linear model spends its time",
    "pipeline": "run the stages of a job file as an experiment",
    "caffe": "prepare, train, fold and evaluate a Caffe model",
    "experiments": "list, rank, stop and resume experiments",
    "completion": "print a completion script for bash, zsh, fish or tcsh",
}
_HIDDEN = ("app", "serve", "supervise")
_ALWAYS_HERE = ("stale", "hosts", "scale", "bandwidth", "sparse", "pipeline", "caffe", "experiments", "completion")
_ONLY_PRINT = ("app", "ls", "status", "logs", "metrics", "why", "slow", "trace", "completion")
_AS_BY_SIGPIPE = 141
# What other tools call the same thing.
_LIKE = {"ps": "ls", "list": "ls", "runs": "ls", "stop": "kill", "cancel": "kill", "attach": "watch", "tail": "logs"}
_LIKE |= {"launch": "run", "submit": "run", "start": "run", "resume": "restart", "sweep": "scale", "delete": "rm"}
_LIKE |= {"checkpoints": "snapshots", "check": "hosts check", "version": "--version"}

_HELP = """\
usage: rankwatch [--read-only] [COMMAND ...]

Launch, watch, diagnose and kill distributed training. With no command, opens the app.

commands:
{commands}

examples:
  rankwatch demo
  rankwatch run -H n1,n2 --profile mxnet -- python train.py
  rankwatch watch slurm-4711.out

`rankwatch COMMAND --help` gives a command's options; `rankwatch --version` the version."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}\nSee `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: object) -> None:
        if action.choices is not None and value not in action.choices:
            choices = list(map(str, action.choices))
            self.error(f"There is no {value!r}.{did_you_mean(str(value), choices)} Choose from {', '.join(choices)}")

    def refuse(self, word: str, may_be_the_programs: bool, follows_a_program: bool) -> NoReturn:
        advice = " Put -- before your own command." if may_be_the_programs else ""
        if not word.startswith("-"):
            self.error(f"{word!r} is one argument too many.{advice}")
        flag, flags = word.partition("=")[0], list(self._option_string_actions)
        if flag == "--read-only":
            self.error("--read-only goes only with `rankwatch` alone, `watch` and `trace`")
        longer = [known for known in flags if known.startswith(flag + "-")]
        hint = f" Did you mean {' or '.join(longer)}?" if longer else did_you_mean(flag, flags)
        if advice and follows_a_program:
            hint = ""  # The flag is most likely the program's own.
        self.error(f"There is no option {flag}.{hint}{advice}")


def configure(parser: argparse.ArgumentParser, name: str) -> None:
    """Give a parser one command's options, and those that every command takes."""
    module = importlib.import_module(f"rankwatch.cli.commands.{name}")
    parser.description = module.__doc__
    parser.epilog = "examples:\n" + "\n".join(f"  {example}" for example in module.EXAMPLES)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    module.configure(parser)
    common = parser.add_argument_group("every command")
    common.add_argument("--json", action="store_true", help="print one JSON document")
    common.add_argument("-F", dest="ssh_config", metavar="FILE", help="use this in place of ~/.ssh/config")
    if name not in _ALWAYS_HERE:
        common.add_argument("--via", metavar="HOST", help="the machine that keeps and supervises the runs")
    common.add_argument("--debug-log", metavar="FILE", help="write a debug log for a bug report")
    parser.set_defaults(handler=module.run, parser=parser)


def parse(argv: list[str]) -> argparse.Namespace:
    """Parse a command line. What follows `--` is untouched, in `args.command`."""
    name, words = _take_command(argv)
    parser = Parser(prog="rankwatch" if name == "app" else f"rankwatch {name}", allow_abbrev=False)
    configure(parser, name)
    cut = words.index("--") if "--" in words else len(words)
    options, command = [_with_hyphens(word) for word in words[:cut]], words[cut + 1 :]
    if "--slurm" in options[:-1]:  # argparse would take a value such as --nodes=4 for a flag.
        at = options.index("--slurm")
        options[at : at + 2] = [f"--slurm={words[at + 1]}"]
    if not parser.get_default("takes_command"):
        options, command = [*options, *words[cut:]], []
    # A family of flags whose names come from the user's files, such as --bb-left.
    if prefix := parser.get_default("flag_prefix"):
        for flag in {word.partition("=")[0] for word in options if word.startswith(prefix)}:
            parser.add_argument(flag, help=argparse.SUPPRESS)
    args, unknown = (parser.parse_known_args if "--" in options else parser.parse_known_intermixed_args)(options)
    if unknown:
        has_script = any(word.endswith((".py", ".sh")) for word in options)
        parser.refuse(unknown[0], bool(parser.get_default("takes_command")) and not command, has_script)
    args.command = command
    return args


def _take_command(argv: list[str]) -> tuple[str, list[str]]:
    """The command's name, and the other words. Options may stand before the name."""
    at = 0
    while at < len(argv) and argv[at].startswith("-"):
        at += 2 if _with_hyphens(argv[at]) in ("-F", "--debug-log", "--via") else 1
    if at >= len(argv):
        return "app", argv
    name = argv[at]
    if name not in COMMANDS and name not in _HIDDEN:
        hint = f" Did you mean {_LIKE[name]}?" if name in _LIKE else did_you_mean(name, list(COMMANDS))
        raise InputError(f"There is no command {name!r}.{hint} See `rankwatch --help`.")
    return name, argv[:at] + argv[at + 1 :]


def _with_hyphens(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") and " " not in flag else word


def _dispatch(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["--help"]):
        print(_HELP.format(commands="\n".join(f"  {name:<11} {summary}" for name, summary in COMMANDS.items())))
        return 0
    if argv[:1] == ["--version"]:
        print(f"rankwatch {__version__}")
        return 0
    from rankwatch.cli import debug_log, output

    output.begin_command()
    gc.set_threshold(50_000, 20, 1)  # By default, full collections stop a large run's screen every few seconds.
    atexit.register(gc.freeze)  # Spares the collections at exit.
    args = parse(argv)
    if args.ssh_config:
        os.environ["RANKWATCH_SSH_CONFIG"] = os.path.abspath(args.ssh_config)
    if getattr(args, "via", None):
        os.environ["RANKWATCH_VIA"] = args.via
    with debug_log.recording(args.debug_log, args.parser.prog):
        status = _run(_take_command(argv)[0], args)
    sys.stdout.flush()
    return status


def _run(name: str, args: argparse.Namespace) -> int:
    """Run a command. Any that may act also revives the runs that have lost their supervisors, as in a reboot."""
    from rankwatch.api.revival import revive_runs
    from rankwatch.cli import output

    def revive() -> None:
        for run_id in revive_runs():
            output.say(f"Run {run_id} had lost its supervisor, and has a new one.")

    only_looks = (
        name in ("supervise", "completion") or getattr(args, "read_only", False) or getattr(args, "offline", False)
    )
    # A new supervisor may restart its run at once, which must not forestall what the user is about to do to it.
    acts_first = name in ("kill", "restart", "rm", "snapshots", "serve")
    if not (only_looks or acts_first):
        revive()
    try:
        return int(args.handler(args))
    finally:
        if acts_first:
            revive()


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    try:
        return _dispatch(argv)
    except BrokenPipeError:
        from rankwatch.cli import output

        # The reader of our output has gone, as `head` does. A script must not take that for a job's success.
        output.discard(sys.stdout)
        return 0 if _take_command(argv)[0] in _ONLY_PRINT else _AS_BY_SIGPIPE
    except KeyboardInterrupt:
        return 130
    except (RankwatchError, OSError) as error:
        from rankwatch.cli import output

        try:
            output.report_error(error, as_json="--json" in (argv[: argv.index("--")] if "--" in argv else argv))
            sys.stdout.flush()
        except BrokenPipeError:
            output.discard(sys.stdout)
        return error.exit_status if isinstance(error, RankwatchError) else 1
