"""Saving a plot as a picture, or its points as a table."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from rankwatch import files
from rankwatch.errors import RankwatchError
from rankwatch.plots.data import Chart
from rankwatch.plots.export import to_csv, to_svg
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.form import Field, FieldError, Form, Values
from rankwatch.tui.widgets.plot import Plot

_WHOLE = "End the name in .svg for the picture, or in .csv for every point."
_THINNED = (
    "End the name in .svg for the picture, or in .csv for its points. "
    "Long series are thinned here: `rankwatch metrics FILE --csv` has every point."
)


def _path(values: Values) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(str(values["file"]).strip())))
    if path.suffix.lower() not in (".svg", ".csv"):
        raise FieldError("file", "Nothing was written: end the name in .svg or .csv.")
    if not os.path.isdir(path.parent):
        raise FieldError("file", f"Nothing was written: there is no folder {path.parent}.")
    return path


async def ask_export(
    app: BaseApp[object], plot: Plot, title: str, name: str, whole: Callable[[], Chart] | None
) -> None:
    """Await it in a worker. `whole` reads every point again, in a thread; without it the plot's own are written."""
    chart, window = plot.chart, plot.window

    def write(path: Path) -> str:
        is_table = path.suffix.lower() == ".csv"
        text = to_csv(whole() if whole else chart) if is_table else to_svg(chart, title, window)
        try:
            files.write_output(path, text)
        except OSError as error:
            raise RankwatchError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
        return f"Wrote {path}."

    stem = "".join(letter if letter.isalnum() or letter == "_" else "-" for letter in name)
    field = Field("file", "file", value=f"{stem}.svg", help=_WHOLE if whole else _THINNED)
    if not (path := await app.push_screen_wait(Form("Export", [field], _path, submit="export"))):
        return
    question = Confirm("Replace the file?", f"{path} exists.", yes="replace")
    if await asyncio.to_thread(os.path.exists, path) and not await app.push_screen_wait(question):
        return
    writing = app.carry_out(f"writing {path.name}", asyncio.to_thread(write, path))
    if not (await asyncio.wait([writing], timeout=1))[0]:
        app.notice(f"Writing {path.name}. Long logs take a while.")
