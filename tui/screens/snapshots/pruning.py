"""Pruning snapshots: how many to keep, the list of what goes, then the deed."""

import asyncio

from rankwatch.api.snapshots import Pruning, SnapshotSource
from rankwatch.errors import RankwatchError
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.form import Field, FieldError, Form, Values

_MOST_REASONS = 4
_HELP = "Keep how many of the best? The newest and the picked one stay too. You see the list first."


def _count(values: Values) -> int:
    if not (typed := str(values["keep"]).strip()).isdecimal() or len(typed) > 9:
        raise FieldError("keep", "Give a whole number, such as 3.")
    return int(typed)


async def ask_prune(app: BaseApp[object], source: SnapshotSource, by: str | None) -> None:
    """Await it in a worker."""

    async def prune(plan: Pruning) -> str:
        pruned = await source.prune(plan)
        if pruned.problems:
            raise RankwatchError(" ".join([pruned.summary(), *pruned.problems]))
        return pruned.summary()

    form = Form("Prune", [Field("keep", "keep", value="3", help=_HELP)], _count, submit="next")
    if (kept := await app.push_screen_wait(form)) is None:
        return
    with app.failure_noticed():
        await source.look(by)
        plan = source.plan_pruning(kept)
        if not plan.doomed:
            reasons = "; ".join(list(dict.fromkeys(one.reason for one in plan.kept))[:_MOST_REASONS])
            app.notice(f"There is nothing to delete. Kept: {reasons}." if reasons else "There is nothing to delete.")
        elif await app.push_screen_wait(Confirm(plan.question(), "\n".join(plan.lines()), yes="delete")):
            await asyncio.shield(app.carry_out("deleting snapshots", prune(plan)))
