"""The manual's examples are run, or at least parsed, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rankwatch.cli import main
from tests.cli.test_main import command_in

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
# Examples with these need GPUs, a site's own programs or data, minutes of training, or hosts that no other test is
# using. They are only parsed.
NOT_AT_HAND = re.compile(
    r"gpu|module load|--conda|caffe|mpi|torchrun|--now|--trace|rankwatch (bandwidth|sparse)|--match|slurm|docker"
    r"|hosts test"
)
TRAIN = "print('step 1 loss=0.5')"


def blocks(page):
    """Each has its language, the name of the file that it is, if any, and its text."""
    return re.findall(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', page.read_text())


def _code_of(page):
    indented = re.findall(r"(?m)^ {4}.*\n", page.read_text())
    return "".join([text for _, _, text in blocks(page)] + indented).replace("\\\n", " ")


def runnable(page):
    return [text for language, _, text in blocks(page) if language == "sh" and not NOT_AT_HAND.search(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_job_files_parse_and_links_lead_somewhere(page):
    for language, _, text in blocks(page):
        if language == "toml":
            assert tomllib.loads(text)
    for line in re.findall(r"(?m)^(?:exec | {4})?rankwatch .*", _code_of(page)):
        assert main.parse(command_in(line)).handler
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, rankwatch, lab, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    for _, name, text in blocks(page):
        if name:
            (tmp_path / name).write_text(text)
    env = os.environ | rankwatch.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with lab.configured(f"Host node*\n  HostName {lab.addresses['n1']}\n"):
        for text in runnable(page):
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", text],
                cwd=tmp_path,
                env=env,
                capture_output=True,
                stdin=subprocess.DEVNULL,
            )
            assert done.returncode == 0, (text, done.stderr.decode())
