"""A form made from a list of fields."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, TypeVar

from msgspec import Struct
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Label

from rankwatch.errors import InputError, RankwatchError
from rankwatch.text import printable
from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.dialogs.inputs import LineInput, LinesInput, Picker
from rankwatch.tui.widgets.text_pane import TextPane

Result = TypeVar("Result")
Values = dict[str, str | bool]  # what was typed, by the fields' names
_FEW_FIELDS = 12
_FRAME_ROWS, _MOST_ROWS = 8, 46


class Field(Struct, frozen=True):
    """A switch's value is a bool; the others' is a str."""

    name: str
    label: str
    kind: Literal["text", "choice", "switch", "lines"] = "text"
    value: str | bool = ""
    choices: Sequence[str] = ()
    placeholder: str = ""
    help: str = ""  # shown under the form while the field has the focus
    required: bool = False


class FieldError(InputError):
    """An error that belongs to one field, which gets the focus."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def _control(field: Field) -> LineInput | LinesInput | Picker:
    if field.kind == "switch":
        return Picker(("no", "yes"), "yes" if field.value else "no")
    if field.kind == "choice":
        return Picker(field.choices, str(field.value))
    return (LinesInput if field.kind == "lines" else LineInput)(str(field.value), field.placeholder)


class Form(Dialog[Result | None]):
    """`Form("New run", fields, build, submit="launch")` gives what `build(values by name)` returns, or None.

    When `build` raises RankwatchError or FieldError, the form stays open with all that was typed and shows the message.
    `build` runs on the screen's thread: it checks and assembles, and leaves slow work to the caller,
    who can open the form again with an `error`.
    """

    AUTO_FOCUS = "LineInput, LinesInput, Picker"
    DEFAULT_CSS = """
    Form VerticalScroll { height: auto; max-height: 62vh; padding: 0 1; }
    Form.-long > Vertical { height: 100%; }
    Form.-long VerticalScroll { height: 1fr; max-height: 100%; }
    Form .field { height: auto; }
    Form .field > Label { color: $muted; }
    Form .field.-current > Label { color: $primary; text-style: bold; }
    Form .field.-wrong > Label { color: $error; text-style: bold; }
    Form > Vertical > TextPane { height: auto; min-height: 3; max-height: 8; margin-top: 1; }
    Form > Vertical > #buttons { height: 1; padding-top: 0; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit"),
        Binding("ctrl+s", "submit", priority=True),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        build: Callable[[Values], Result],
        submit: str = "ok",
        error: str = "",
    ) -> None:
        super().__init__(title, [(f"^s {submit}", "submit"), ("esc cancel", "cancel")])
        self._fields, self._build = fields, build
        self._controls = {field.name: _control(field) for field in fields}
        self.set_class(len(fields) > _FEW_FIELDS, "-long")
        self._message = TextPane()
        self._message.can_focus = False
        self._error, self._error_names_field = error, False
        self._error_shown_at: str | None = fields[0].name if error else None

    def compose_body(self) -> ComposeResult:
        width = min(24, max(len(field.label) for field in self._fields))
        with VerticalScroll(can_focus=False):
            for field in self._fields:
                label = Label(Content(printable(field.label)[:width].ljust(width + 2)))
                yield Horizontal(label, self._controls[field.name], classes="field", name=field.name)
        yield self._message

    def on_mount(self) -> None:
        if self.has_class("-long"):
            rows = sum(3 if isinstance(control, LinesInput) else 1 for control in self._controls.values())
            self.query_one(Vertical).styles.max_height = min(_MOST_ROWS, rows + _FRAME_ROWS)

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down") and not isinstance(self.focused, LinesInput):
            event.stop()
            (self.focus_previous if event.key == "up" else self.focus_next)()

    def on_descendant_focus(self) -> None:
        self._explain()

    def _explain(self) -> None:
        field = next((field for field in self._fields if self._controls[field.name] is self.focused), None)
        if field and field.name != self._error_shown_at:
            self._error = ""
        for row in self.query(".field"):
            is_current = bool(field and row.name == field.name)
            row.set_class(is_current, "-current")
            row.set_class(is_current and self._error_names_field and bool(self._error), "-wrong")
        error = Text.assemble((f"✗ {self._error}", "bad"))
        self._message.show(error if self._error else Text.assemble((field.help if field else "", "muted")))

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        values: Values = {}
        try:
            for field in self._fields:
                value = self._controls[field.name].value
                if field.required and not value.strip():
                    raise FieldError(field.name, f"Fill in {field.label}. {field.help}")
                values[field.name] = value == "yes" if field.kind == "switch" else value
            self.finish(self._build(values))
        except RankwatchError as error:
            self._refuse(error)

    def _refuse(self, error: RankwatchError) -> None:
        blamed = error.name if isinstance(error, FieldError) else None
        self._error_names_field = blamed in self._controls
        if blamed in self._controls:
            self.set_focus(self._controls[blamed])
        self._error_shown_at = next((name for name, control in self._controls.items() if control is self.focused), None)
        self._error = str(error)
        self._explain()
