"""Every group, and the experiments of the one at the cursor."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.api.experiments import ExperimentStatus, ranked
from rankwatch.text import number, plural
from rankwatch.tui.screens.experiments import rows
from rankwatch.tui.screens.experiments.base import ExperimentsBase
from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.tui.widgets.table import Column, Table

Group = list[ExperimentStatus]  # ranked
_MOST_ROWS = 8
_NONE_YET = (
    "No experiments yet. List stages in a job file and start it with `rankwatch pipeline JOB.toml`, "
    "or use `rankwatch caffe`."
)


def _columns(groups: Sequence[Group]) -> list[Column[Group]]:
    return [
        Column("group", lambda group: group[0].group, min(28, max([5, *(len(group[0].group) for group in groups)]))),
        Column("best", lambda group: number(group[0].best_value), 8, right=True),
        Column("in", lambda group: Text(rows.short_id(group[0]) if group[0].best else "", "muted"), 12, drop=1),
        Column("experiments", lambda group: Text("  ").join(rows.counts(group)), 28, flex=1),
    ]


class GroupsScreen(ExperimentsBase):
    HELP = (
        "Enter on a group shows its curves; on an experiment, its stages and their logs. "
        "Actions take the whole group, or the experiment at the cursor once tab has moved there."
    )
    AUTO_FOCUS = "Table"

    def __init__(self) -> None:
        super().__init__()
        self._groups: Table[Group] = Table(
            [], key=lambda group: group[0].group, empty=_NONE_YET, search=lambda group: group[0].group, title="groups"
        )
        self._members: Table[ExperimentStatus] = Table([], key=lambda status: status.key, empty="", title="")

    def compose_body(self) -> ComposeResult:
        yield from (self.banner, self._groups, self._members)

    def chosen(self) -> Sequence[ExperimentStatus]:
        if self._members.has_focus and self._members.current:
            return [self._members.current]
        return self._groups.current or []

    def show(self, statuses: list[ExperimentStatus]) -> None:
        by_name: dict[str, Group] = {}
        for status in reversed(statuses):
            by_name.setdefault(status.group, []).append(status)
        groups = list(map(ranked, by_name.values()))
        self.title_bar.show(plural(len(statuses), "experiment"), *rows.counts([v for v in statuses if not v.finished]))
        self._members.display = bool(groups)
        self._groups.styles.height = min(len(groups) + 1, _MOST_ROWS) + 3 if groups else "1fr"
        self._groups.show(groups, _columns(groups))
        self.on_table_highlighted()

    def on_table_highlighted(self) -> None:
        group = self._groups.current or []
        self._members.set_title(f"{group[0].group}, best first" if group else "")
        self._members.show(group, rows.experiment_columns(group))
        self.show_banner()

    def on_table_selected(self, event: Table.Selected) -> None:
        is_group = event.table is self._groups
        self.app.push_screen(GroupScreen(event.item[0].group) if is_group else StagesScreen(event.item.key))
