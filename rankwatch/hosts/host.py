"""One machine in a host list."""

from msgspec import Struct

LOCALHOST = "localhost"
Identity = tuple[str, str | None, int | None]


class Host(Struct, frozen=True):
    name: str
    user: str | None = None
    port: int | None = None
    slots: int | None = None

    @property
    def is_local(self) -> bool:
        """Only a bare `localhost` runs without SSH."""
        return self.name == LOCALHOST and self.user is None and self.port is None

    @property
    def identity(self) -> Identity:
        """Equal for two mentions of one host."""
        return self.name.lower(), self.user, self.port

    @property
    def label(self) -> str:
        """What tells this host from the others, on screen and as a key."""
        label = f"{self.user}@{self.name}" if self.user else self.name
        return f"{label} port={self.port}" if self.port else label
