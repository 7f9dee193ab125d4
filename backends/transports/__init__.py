"""The ways to reach a host."""

from rankwatch.backends.transports.choose import Kind, make_transport

__all__ = ["Kind", "make_transport"]
