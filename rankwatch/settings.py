"""Where rankwatch keeps things, and which ssh config it uses: as a `Client` was told, or else by the environment."""

import os
from contextvars import ContextVar
from pathlib import Path

chosen_home: ContextVar[str | None] = ContextVar("home", default=None)
chosen_ssh_config: ContextVar[str | None] = ContextVar("ssh_config", default=None)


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
