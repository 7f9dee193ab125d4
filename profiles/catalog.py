"""Finding and loading profiles: ours, beside this file, and users' own."""

import re
from pathlib import Path

from msgspec import Struct

from rankwatch.errors import InputError, did_you_mean
from rankwatch.files import parse_toml, read_text
from rankwatch.settings import home
from rankwatch.typed_json import from_json

_OURS = Path(__file__).parent
_KEYS = {"description": str, "launch": dict, "resume": dict, "log": list}
_FORMS = {"description": 'description = "..."', "launch": "[launch]", "resume": "[resume]", "log": "[[log]]"}


class LaunchTable(Struct, frozen=True):
    """A profile's [launch]. docs/launching.md describes it."""

    env: dict[str, object] = {}
    defaults: dict[str, object] = {}
    launcher: str | None = None
    launcher_env: dict[str, object] = {}
    scheduler: bool = False
    servers_per_host: int = 0
    own_gpus: bool = False
    snapshot_signal: str | int | None = None


class Profile(Struct, frozen=True):
    name: str
    description: str
    launch: LaunchTable | None  # None for a profile that only describes a log format
    resume: dict[str, object]
    log: list[dict[str, object]] = []
    path: Path = _OURS
    text: str = ""

    @property
    def is_ours(self) -> bool:
        return self.path.parent == _OURS


def profile_names() -> list[str]:
    return sorted({path.stem for folder in (_OURS, home() / "profiles") for path in _files(folder)})


def all_profiles(store: Path) -> list[Profile]:
    """The user's, from that home folder, and then ours."""
    return [_load(path) for folder in (store / "profiles", _OURS) for path in _files(folder)]


def load_profile(name_or_path: str) -> Profile:
    """A user's profile comes before ours of the same name."""
    if name_or_path.lower().endswith(".toml"):
        return _load(Path(name_or_path).expanduser())
    for folder in (home() / "profiles", _OURS):
        for path in _files(folder):
            if path.stem.lower() == name_or_path.lower():
                return _load(path)
    names = profile_names()
    raise InputError(
        f"There is no profile {name_or_path!r}.{did_you_mean(name_or_path, names)} "
        f"Choose one of {', '.join(names)}, or give the path of a .toml file."
    )


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.toml") if not path.name.startswith("."))


def _load(path: Path) -> Profile:
    text = read_text(path, "profile", 1 << 20)
    tables = parse_toml(text, path)
    for key, value in tables.items():
        if key not in _KEYS:
            problem = f"there is no key {key!r}.{did_you_mean(key, list(_KEYS))} Log lines go in [[log]] tables."
        elif not isinstance(value, _KEYS[key]) or (key == "log" and not all(isinstance(v, dict) for v in value)):
            problem = f"write {key} as {_FORMS[key]}."
        else:
            continue
        raise InputError(f"{path}, line {line_of(text, key)}: {problem}")
    try:
        launch = from_json(tables["launch"], LaunchTable) if "launch" in tables else None
    except ValueError as error:
        raise InputError(f"{path}, line {line_of(text, 'launch')}: correct [launch]. {error}.") from None
    description, resume = tables.get("description", ""), tables.get("resume", {})
    return Profile(path.stem, description, launch, resume, tables.get("log", []), path, text)


def line_of(text: str, key: str, start: int = 0) -> int:
    found = re.compile(rf"^[ \t\[\"']*{re.escape(key)}\b", re.MULTILINE).search(text, start) if key else None
    return text.count("\n", 0, found.start() if found else start) + 1
