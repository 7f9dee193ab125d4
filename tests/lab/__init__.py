"""Real SSH hosts on loopback, for tests, benchmarks and screenshots."""

from tests.lab.lab import Lab
from tests.lab.waiting import eventually, until

__all__ = ["Lab", "eventually", "until"]
