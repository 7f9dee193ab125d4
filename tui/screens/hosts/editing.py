"""The dialogs that make, edit, import and delete saved lists. Await them in a worker; each gives the list's name."""

import asyncio
from collections.abc import Callable, Sequence

from rankwatch.errors import RankwatchError
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.hosts.lists import HostList
from rankwatch.hosts.parse import parse_file_text
from rankwatch.hosts.ranges import fold
from rankwatch.hosts.resolve import resolve
from rankwatch.hosts.write import entries
from rankwatch.structs import replace
from rankwatch.text import plural
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.form import Field, FieldError, Form, Values

_NAME = Field("name", "name", placeholder="lab", help="Use the list anywhere as -H @NAME.", required=True)
_HOSTS = Field(
    "hosts",
    "hosts",
    "lines",
    placeholder="node[01-16] slots=8",
    help="One a line, or apart by commas: n1, node[01-16] slots=8, me@gpu7 port=2222. Their order decides ranks.",
    required=True,
)
_FILE = Field(
    "file", "host file", placeholder="~/hosts.txt", help="In the form of MPI, DeepSpeed, MXNet or PBS.", required=True
)


async def edit(app: BaseApp[object], name: str | None, hosts: Sequence[Host] = ()) -> str | None:
    """With no name, make a new list."""

    def read(values: Values) -> list[Host]:
        return parse_file_text(str(values["hosts"]), "hosts")

    def build(values: Values) -> Values:
        try:
            read(values)
        except RankwatchError as error:
            raise FieldError("hosts", str(error)) from None
        return values

    fields = [replace(_NAME, value=name or ""), replace(_HOSTS, value="\n".join(entries(hosts)))]
    title = f"Edit @{name}" if name else "New host list"
    return await _until_saved(app, title, fields, build, read, name)


async def import_file(app: BaseApp[object]) -> str | None:
    def read(values: Values) -> list[Host]:
        return resolve(None, str(values["file"]).strip(), {})

    return await _until_saved(app, "Import a host file", [_FILE, _NAME], dict, read)


async def _until_saved(
    app: BaseApp[object],
    title: str,
    fields: list[Field],
    build: Callable[[Values], Values],
    read: Callable[[Values], list[Host]],
    was: str | None = None,
) -> str | None:
    """Disks are slow, so saving comes after the form. If it fails, the form comes back as it was."""
    problem = ""
    while values := await app.push_screen_wait(Form(title, fields, build, "save", problem)):
        name = str(values["name"]).strip().removeprefix("@")
        try:
            await asyncio.to_thread(saved.rewrite, name, await asyncio.to_thread(read, values), was)
            return name
        except (RankwatchError, OSError) as error:
            problem = str(error)
        fields = [replace(field, value=values[field.name]) for field in fields]
    return None


async def delete(app: BaseApp[object], name: str, shown: HostList) -> None:
    hosts = f"{plural(len(shown.hosts), 'host')}: {fold(host.label for host in shown.hosts)}"
    body = f"It holds {hosts}.\nNothing on the hosts changes, and runs go on."
    if await app.push_screen_wait(Confirm(f"Delete the list @{name}?", body, yes="delete")):
        await asyncio.to_thread(saved.delete, name)
