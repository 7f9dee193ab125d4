"""What a tab shows."""

from typing import Self

from textual.containers import Vertical
from textual.widget import Widget


class TabBody(Vertical):
    """Focusing it focuses `main`, the panel whose keys should be live when the tab is chosen."""

    main: Widget

    def focus(self, scroll_visible: bool = True) -> Self:
        self.main.focus(scroll_visible)
        return self
