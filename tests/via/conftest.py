import sys
from pathlib import Path

import pytest

from tests.lab import Lab, Rankwatch


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    """A lab of its own, whose n1 is the machine that stays awake. Only that machine knows the nodes."""
    with Lab(tmp_path_factory.mktemp("login"), hosts=1, python=Path(sys.executable).resolve()) as lab:
        yield lab


@pytest.fixture
def keeper(login, lab, tmp_path):
    """The rankwatch on the login host, as a user there would run it."""
    command = Rankwatch(tmp_path / "kept", lab.env, tmp_path)
    program = login.home / ".local/bin/rankwatch"
    program.parent.mkdir(parents=True, exist_ok=True)
    variables = " ".join(f"{name}='{value}'" for name, value in command.env.items())
    program.write_text(f'#!/bin/sh\necho welcome\n{variables} exec {sys.executable} -m rankwatch "$@"\n')
    program.chmod(0o755)
    yield command
    command.close()
    program.unlink(missing_ok=True)


@pytest.fixture
def laptops(login, keeper, tmp_path):
    made = [Rankwatch(tmp_path / name, login.env | {"RANKWATCH_VIA": "n1"}, tmp_path) for name in ("one", "two")]
    yield made
    for laptop in made:
        laptop.close()
