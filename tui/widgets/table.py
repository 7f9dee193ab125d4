"""A table that formats only the rows that can be seen."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, Unpack

from msgspec import Struct
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from rankwatch.text import matcher
from rankwatch.tui.safe_text import Words, cells, centred, fit, spread
from rankwatch.tui.widgets.drawn import Options, scroll_mark
from rankwatch.tui.widgets.searching import Searching

if TYPE_CHECKING:
    from _typeshed import SupportsRichComparison

Item = TypeVar("Item")
_GAP = 2


class Column(Struct, Generic[Item], frozen=True):
    title: str
    cell: Callable[[Item], Words]
    width: int  # the least, if it flexes
    right: bool = False  # align to the right, as numbers want
    flex: int = 0  # its share of the spare width
    drop: int = 0  # when the table is too narrow the highest goes first; 0 always stays
    sort: Callable[[Item], "SupportsRichComparison | None"] | None = None  # makes it sortable; None and NaN come last


def layout(columns: Sequence[Column[Item]], width: int) -> list[tuple[Column[Item], int]]:
    """The columns that fit, each with its width."""

    def spare() -> int:
        return width - sum(column.width + _GAP for column in kept) + _GAP

    kept = list(columns)
    while spare() < 0 and any(column.drop for column in kept):
        kept.remove(max(reversed(kept), key=lambda column: column.drop))
    shares = sum(column.flex for column in kept) or 1
    return [(column, max(1, column.width + spare() * column.flex // shares)) for column in kept]


class Table(Searching, Generic[Item]):
    """`Table(columns, key=lambda run: run.id, empty="No runs yet.")`, then `show(items)` as often as you like.

    The cursor and the marks follow their items by `key`. `search` gives the text that `/` filters on, and `multi` lets
    space mark rows. `o`, `O` and a click on a heading sort. Read `current` and `marked`. With `stay_on_top`, a
    cursor on the first row stays there when the order changes: for a table that puts the worst first.
    """

    DEFAULT_CSS = "Table { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", show=False),
        Binding("space", "mark", "mark"),
        Binding("o", "next_order", "sort", tooltip="sort by the next column"),
        Binding("O", "reverse_order", "reverse the order", show=False),
    ]

    @dataclass
    class _RowMessage(Message):
        table: Searching
        item: Any  # Textual hands a message to whichever handler has its name.

        @property
        def control(self) -> Searching:
            return self.table

    class Highlighted(_RowMessage):
        """The cursor is on another item."""

    class Selected(_RowMessage):
        """Enter, or a click on the row that has the cursor."""

    def __init__(
        self,
        columns: Sequence[Column[Item]],
        key: Callable[[Item], Hashable],
        empty: str = "Nothing here yet.",
        search: Callable[[Item], str] | None = None,
        multi: bool = False,
        stay_on_top: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.columns, self.empty = list(columns), empty
        self.searchable = search is not None
        self.rows: Sequence[Item] = ()  # as shown: filtered and sorted
        self._key, self._search, self._multi = key, search, multi
        self._stay_on_top = stay_on_top
        self._items: Sequence[Item] = ()
        self._marks: set[Hashable] = set()
        self._order: str | None = None
        self._descending = False
        self._cursor = self._top = 0
        self._cursor_key: Hashable = None
        self._plain_rows: dict[tuple[int, int], Text] = {}  # by index and width: kept while only the cursor moves

    def show(self, items: Sequence[Item], columns: Sequence[Column[Item]] | None = None) -> None:
        """Replace the rows, and the columns if given. Until the user sorts, rows keep this order."""
        was_empty, self._items = not self._items, tuple(items)
        if self.is_attached and was_empty == bool(self._items):
            self.refresh_bindings()
        if columns is not None:
            self.columns = list(columns)
        self._arrange()

    @property
    def current(self) -> Item | None:
        return self.rows[self._cursor] if self.rows else None

    @property
    def marked(self) -> list[Item]:
        """The marked items that the filter lets through: an action never reaches a row that is hidden."""
        return [item for item in self.rows if self._key(item) in self._marks]

    def move_to(self, key: Hashable) -> None:
        """Put the cursor on the item with this key, if it is shown."""
        self._set_cursor(self._index_of(key))

    def sort_by(self, title: str | None, descending: bool = False) -> None:
        """Sort by the column with this title; None restores the order given to `show`."""
        self._order, self._descending = title, descending
        self._arrange()

    def _index_of(self, key: Hashable) -> int:
        if self._cursor < len(self.rows) and self._key(self.rows[self._cursor]) == key:
            return self._cursor
        return next((index for index, item in enumerate(self.rows) if self._key(item) == key), self._cursor)

    def _arrange(self) -> None:
        rows = self._items
        if self.needle and self._search:
            matches = matcher(self.needle).search
            rows = [item for item in rows if matches(self._search(item))]
        if value_of := next((column.sort for column in self.columns if column.title == self._order), None):
            pairs = [(value_of(item), item) for item in rows]
            known = [(value, item) for value, item in pairs if value is not None and value == value]
            known.sort(key=lambda pair: pair[0], reverse=self._descending)
            rows = [item for _, item in known] + [item for value, item in pairs if value is None or value != value]
        self.rows = rows
        self._set_cursor(0 if self._stay_on_top and not self._cursor else self._index_of(self._cursor_key))

    def _set_cursor(self, index: int) -> None:
        self._cursor = max(0, min(index, len(self.rows) - 1))
        if self.rows and (key := self._key(self.rows[self._cursor])) != self._cursor_key:
            self._cursor_key = key
            self.post_message(self.Highlighted(self, self.current))
        self.redraw()

    def move(self, lines: int) -> None:
        kept = self._plain_rows
        self._set_cursor(self._cursor + lines)
        self._plain_rows = kept

    def redraw(self, layout: bool = False) -> None:
        self._plain_rows = {}
        super().redraw(layout)

    def needle_changed(self) -> None:
        self._arrange()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if not self._items and action in ("open", "mark", "search", "next_order", "reverse_order"):
            return False
        if action.endswith("_order"):
            return any(column.sort for column in self.columns)
        return self._multi if action == "mark" else super().check_action(action, parameters)

    def action_open(self) -> None:
        if self.rows:
            self.post_message(self.Selected(self, self.current))

    def action_mark(self) -> None:
        if self.rows:
            self._marks ^= {self._cursor_key}
            self.redraw()
            self.move(1)

    def action_next_order(self) -> None:
        titles = [None, *(column.title for column, _ in self._layout_now() if column.sort)]
        index = titles.index(self._order) if self._order in titles else 0
        self.sort_by(titles[(index + 1) % len(titles)])

    def action_reverse_order(self) -> None:
        self.sort_by(self._order, not self._descending)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if at.y == 0:
            end = self._margin
            for column, width in self._layout_now():
                end += width + _GAP
                if at.x < end - 1:
                    if column.sort:
                        self.sort_by(column.title, column.title == self._order and not self._descending)
                    break
        elif (index := self._top + at.y - 1) == self._cursor:
            self.action_open()
        elif index < len(self.rows):
            self._set_cursor(index)

    @property
    def _margin(self) -> int:
        return 3 if self._multi else 1

    def _layout_now(self) -> list[tuple[Column[Item], int]]:
        return layout(self.columns, self.size.width - self._margin - 1)

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._items and not self.typing:
            return centred(self.empty, width, height)
        columns = self._layout_now()
        filtering = self.typing or bool(self.needle)
        room = max(1, height - 1 - filtering)
        top = self._top = max(0, min(self._top, self._cursor, len(self.rows) - room), self._cursor - room + 1)
        lines = [self._heading(columns)]
        kept, self._plain_rows = self._plain_rows, {}
        for row, item in enumerate(self.rows[top : top + room]):
            if top + row == self._cursor:
                line = fit(self._row(item, columns, True), width - 1)
            else:
                line = kept.get((top + row, width)) or fit(self._row(item, columns, False), width - 1)
                self._plain_rows[top + row, width] = line
            lines.append(Text.assemble(line, scroll_mark(row, room, top, len(self.rows))))
        if not self.rows:
            lines += centred("Nothing matches. Escape clears the search.", width, room)[:room]
        if filtering:
            lines += [Text()] * (height - 1 - len(lines))
            lines.append(
                spread(self.search_prompt(), Text(f"{len(self.rows):,} of {len(self._items):,} ", "muted"), width)
            )
        return lines

    def _heading(self, columns: list[tuple[Column[Item], int]]) -> Text:
        line = Text(" " * self._margin, "muted")
        for column, width in columns:
            title = fit(column.title, width, column.right)
            if column.title == self._order:
                title.rstrip()
                title = Text.assemble(title, "▾" if self._descending else "▴", style="bold accent")
            line.append_text(fit(title, width + _GAP))
        return line

    def _row(self, item: Item, columns: list[tuple[Column[Item], int]], has_cursor: bool) -> Text:
        line = Text(style="cursor" if has_cursor and self.has_focus else "")
        line.append("▸" if has_cursor else " ", "accent")
        if self._multi:
            line.append("◆ " if self._key(item) in self._marks else "  ", "accent")
        return line.append_text(cells(((c.cell(item), width, c.right) for c, width in columns), _GAP))
