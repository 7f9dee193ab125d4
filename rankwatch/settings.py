"""The user's settings: as a `Client` was told, or else by the environment, or else from config.toml."""

import os
from contextvars import ContextVar
from pathlib import Path

from rankwatch.errors import InputError

chosen_home: ContextVar[str | None] = ContextVar("home", default=None)
chosen_ssh_config: ContextVar[str | None] = ContextVar("ssh_config", default=None)
chosen_via: ContextVar[str | None] = ContextVar("via", default=None)


def home() -> Path:
    """The folder that holds runs, host lists and users' profiles."""
    if chosen := chosen_home.get() or os.environ.get("RANKWATCH_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("rankwatch")


def ssh_config() -> str | None:
    """The file to use in place of ~/.ssh/config."""
    chosen = chosen_ssh_config.get() or os.environ.get("RANKWATCH_SSH_CONFIG")
    return os.path.abspath(os.path.expanduser(chosen)) if chosen else None


def via() -> str | None:
    """The machine that keeps and supervises runs; None for this one."""
    chosen = chosen_via.get() or os.environ.get("RANKWATCH_VIA") or user_setting("via")
    return None if chosen == "localhost" else chosen


def user_config() -> dict[str, object]:
    """config.toml, with its keys in lower case and with underscores."""
    path = home() / "config.toml"
    if not path.exists():
        return {}
    from rankwatch.files import parse_toml, read_text

    table = parse_toml(read_text(path, "configuration file"), path)
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def user_setting(key: str) -> str | None:
    value = user_config().get(key)
    if value is None or isinstance(value, str):
        return value or None
    raise InputError(f'{home() / "config.toml"}: {key} must be text, as in {key} = "...".')
