"""The Hosts screen and the check."""

from rankwatch.tui.screens.hosts.screen import HostsScreen

__all__ = ["HostsScreen"]
