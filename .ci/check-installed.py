"""Run by an installed rankwatch's Python: all of the project is there, nothing else is, and the app opens."""

import asyncio
import importlib
import importlib.metadata
import pkgutil
from pathlib import Path

import rankwatch
from rankwatch.tui.app import RankwatchApp

PROJECT = Path(__file__).resolve().parent.parent
RUNS_ON_NODES = ("rankwatch.profiles.workloads.", "rankwatch.profiles.inject.", "rankwatch.__main__")

installed = {str(path) for path in importlib.metadata.files("rankwatch")}
tops = {path.split("/")[0] for path in installed if not path.startswith("../")}
assert tops == {"rankwatch", f"rankwatch-{rankwatch.__version__}.dist-info"}, tops

for folder in ("tui", "backends", "profiles"):
    sources = (path for path in (PROJECT / folder).rglob("*") if path.suffix in (".py", ".toml", ".tcss"))
    missing = {f"rankwatch/{path.relative_to(PROJECT)}" for path in sources} - installed
    assert not missing, missing

for module in pkgutil.walk_packages(rankwatch.__path__, "rankwatch."):
    if not module.name.startswith(RUNS_ON_NODES):
        importlib.import_module(module.name)


async def open_the_app():
    async with RankwatchApp().run_test() as pilot:
        await pilot.press("question_mark")


asyncio.run(open_the_app())
