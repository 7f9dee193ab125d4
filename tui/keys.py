"""Key bindings: which of them change things, and which are live now. The convention is in the package's guide."""

from typing import NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

_CHANGES = Binding.Group("changes something")
_NAMES = {"escape": "esc", "enter": "enter", "pageup": "PgUp", "pagedown": "PgDn", "home": "Home", "end": "End"}


def action(key: str, name: str, description: str, show: bool = True, tooltip: str = "") -> Binding:
    """A binding that changes something, on a screen or a widget. A read-only app neither shows nor runs it."""
    return Binding(key, name, description, show=show, tooltip=tooltip, group=_CHANGES)


def is_forbidden(node: DOMNode, name: str) -> bool:
    """Whether read-only mode removes this action of this node."""
    return getattr(node.app, "read_only", False) and any(
        isinstance(binding, Binding) and binding.group is _CHANGES and _bare(binding.action) == _bare(name)
        for kind in type(node).__mro__
        for binding in vars(kind).get("BINDINGS", ())
    )


def _bare(name: str) -> str:
    return name.partition("(")[0].rpartition(".")[2]


class LiveKey(NamedTuple):
    node: DOMNode
    binding: Binding
    labels: list[str]  # every key that does this, the main one first


def live_keys(screen: Screen[object]) -> list[LiveKey]:
    """What can be pressed now, one entry for each action: the focused widget's first, the app's last."""
    found: dict[tuple[DOMNode, str], LiveKey] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        is_textuals_own = binding.system or binding.action in ("screen.copy_text", "app.focus_previous")
        if enabled and binding.description and not is_textuals_own and not is_forbidden(node, binding.action):
            label = binding.key_display or _NAMES.get(binding.key) or screen.app.get_key_display(binding)
            found.setdefault((node, binding.action), LiveKey(node, binding, [])).labels.append(label)
    return list(found.values())
