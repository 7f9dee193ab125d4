"""Lending the terminal to a shell on a host."""

import asyncio
import signal

from textual.app import SuspendNotSupported

from rankwatch.api.hosts import Connections
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.text import printable
from rankwatch.tui.base_app import BaseApp


async def open_shell(app: BaseApp[object], connections: Connections, host: Host) -> None:
    """The event loop goes on meanwhile, so that connections stay up."""
    try:
        command = connections.shell_command(host)
        with app.batch_update(), app.suspend():  # The batch keeps screens from drawing over the shell.
            print(f"A shell on {printable(host.label)}. Type exit to return to rankwatch.", flush=True)
            problem = await _run(command)
    except SuspendNotSupported:
        problem = "this is not a terminal"
    except RankwatchError as error:
        problem = str(error)
    app.refresh(layout=True)
    if problem:
        app.notice(f"Shell on {host.label}: {problem}.", "warn")


async def _run(command: list[str]) -> str | None:
    """It must not raise: Textual would not take the terminal back."""
    # Ctrl-C at ssh's password prompt is meant for ssh alone.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = await (await asyncio.create_subprocess_exec(*command)).wait()
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    finally:
        signal.signal(signal.SIGINT, before)
    return "ssh could not log in, or lost the connection" if status == 255 else None
