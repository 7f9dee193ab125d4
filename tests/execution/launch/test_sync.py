import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import sync_pack
from rankwatch.execution.launch.gitignore import walk
from rankwatch.job.job import Job
from rankwatch.store.run import create_run, find_run
from tests.execution.launch.helpers import events, logs
from tests.lab import python36

_BIG = 2_500_000  # Over two pieces.


def _write(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return top


def _tree(top):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode, int(path.stat().st_mtime), path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def _copy(host=0):
    return Path(find_run("last").attempt().places[host].cwd)


def test_hosts_that_share_a_home_get_one_faithful_copy(rankwatch, tmp_path):
    odd = os.fsdecode(b"d/$(x) \xff\n'.txt")
    files = {"run.sh": "#!/bin/sh\ncat link", "d/a": "same", "b": "same", odd: "", "big": os.urandom(_BIG)}
    source = _write(tmp_path / "code", files | {".gitignore": "*.ckpt"})
    (source / "run.sh").chmod(0o750)
    (source / "b").chmod(0o400)
    os.utime(source / "b", (1e9, 1e9))
    (source / "link").symlink_to("d/a")
    (source / "dangling").symlink_to("/no/such/data")
    (source / "empty").mkdir()
    expected = _tree(source)
    _write(source, {"x.ckpt": "ignored", ".git/config": ""})
    os.mkfifo(source / "pipe")
    done = rankwatch("run", "-H", "n[1-3]", "--sync", "code", "--", "./run.sh")
    assert logs() == ["same"] * 3
    assert _tree(_copy()) == expected
    assert events("synced")[0].startswith("Made 1 copy of 8 files, sending 2,500,0")
    assert "syncing" in done.stderr


@pytest.mark.slow
def test_only_changes_travel_and_neither_a_job_nor_damage_spoils_the_cache(cluster, tmp_path):
    lab, rankwatch = cluster(separate_homes=True, python=python36() or shutil.which("python3"))
    source = _write(tmp_path / "code", {"big": os.urandom(_BIG), "kept": "kept", "edited": "1"})

    def run(script):
        rankwatch("run", "-H", "n1,n2", "--sync", source, "--", "sh", "-c", script)
        return events("synced")[0].partition("sending ")[2]

    assert run("echo spoiled >> kept") == f"{2 * (_BIG + 5):,} bytes."
    first = _copy(1)
    _write(source, {"edited": "22"})
    assert run("cat kept edited") == "4 bytes."
    assert logs() == ["kept22"] * 2
    assert (first / "edited").read_text() == "1"
    for cached in lab.home_of("n2").rglob(".sync-cache/*"):
        cached.write_text("damaged")
    assert run("true") == f"{_BIG + 6:,} bytes."
    assert _tree(_copy(1)) == _tree(source)


@pytest.mark.slow
def test_a_restart_keeps_the_copy_and_a_spare_gets_the_files_of_the_launch(cluster, tmp_path):
    _, rankwatch = cluster(hosts=3, separate_homes=True)
    source = _write(tmp_path / "code", {"sub/version": "old"})
    script = """cat version; echo -edited >> version
    case $RANKWATCH_ATTEMPT$RANK in
    10) : > "$1.0" ;;
    11) rm -r "$1"; until [ -e "$1.0" ]; do sleep 0.1; done; echo "GPU has fallen off the bus"; exit 1 ;;
    esac"""
    options = ["-H", "n1,n2", "--spare", "n3", "--sync", source, "--cwd", "sub"]
    run = rankwatch.json("run", *options, "--", "sh", "-c", script, "sh", source)
    assert [host["name"] for host in run["hosts"]] == ["n1", "n3"]
    assert logs() == ["old-edited\n", "old"]


@pytest.mark.slow
def test_the_cache_keeps_within_its_bound_what_was_used_last(cluster, tmp_path):
    lab, rankwatch = cluster(variables={"RANKWATCH_SYNC_CACHE_MB": "1"})
    for letter in "ab":
        source = _write(tmp_path / "code", {"file": letter * 700_000, "too big": letter * _BIG})
        rankwatch("run", "-H", "n1", "--sync", source, "--", "true")
    assert [cached.read_text() for cached in lab.home.rglob(".sync-cache/*")] == ["b" * 700_000]


@pytest.mark.slow
def test_a_disk_without_room_is_named_and_leaves_no_half_copy(small_disk, cluster, tmp_path):
    _, rankwatch = cluster(home=small_disk.path)
    source = _write(tmp_path / "code", {"big": os.urandom(6 << 20)})
    done = rankwatch("run", "-H", "n1", "--sync", source, "--", "true", check=False)
    assert done.returncode == 1
    assert "n1: " in done.stderr
    assert "No space left" in done.stderr
    assert sum(path.stat().st_size for path in small_disk.path.rglob("*") if path.is_file()) < 1 << 20


def test_a_folder_that_is_too_large_is_refused_and_our_store_is_never_sent(home, tmp_path, monkeypatch):
    _write(tmp_path, {"data/x": "x" * 50_000, "train.py": ""})
    pack = sync_pack.pack_of(create_run(Job(["true"], [])), str(tmp_path))
    assert [entry[0] for entry in pack.entries] == ["data", "data/x", "train.py"]
    monkeypatch.setattr(sync_pack, "MAX_BYTES", 40_000)
    with pytest.raises(RankwatchError, match="most in data"):
        sync_pack.pack_of(create_run(Job(["true"], [])), str(tmp_path))


_NAMES = ["a.log", "keep.log", "b", "d/a.log", "d/b/c", "d/b/b", "d/d/keep.log", "d/#x", "e/b/a.log", "e/x y"]
_PATTERNS = ["*.log", "keep.log", "b", "b/", "/b", "d/", "d/*", "d/**", "**/b", "d/**/b", "*", "*/", "?", "[a-c]*"]
_PATTERNS += ["\\#x", "#x", "x y ", "/d/b/", "b/**/", "[", "/"]
_LINES = st.lists(st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from(_PATTERNS)).map("".join), max_size=4)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    top = _write(tmp_path_factory.mktemp("repository"), dict.fromkeys(_NAMES, ""))
    subprocess.run(["git", "init", "-q", top], check=True)
    return top


@settings(max_examples=80)
@given(outer=_LINES, inner=_LINES, excluded=_LINES)
def test_ignores_what_git_does(repository, outer, inner, excluded):
    rules = {".gitignore": "\r\n".join([*outer, ""]), "d/.gitignore": "\n".join(inner)}
    _write(repository, rules | {".git/info/exclude": "\n".join(excluded)})
    command = ["git", "-c", "core.excludesFile=/dev/null", "ls-files", "--others", "--exclude-standard"]
    kept = set(subprocess.run(command, cwd=repository, capture_output=True, text=True).stdout.splitlines())

    def found(top):
        return {os.path.relpath(entry.path, repository) for entry in walk(top) if entry.is_file()}

    assert found(repository) == kept
    if inside := {name for name in kept if name.startswith("d/")}:
        assert found(repository / "d") == inside


def test_a_folder_that_its_repository_ignores_is_sent_when_asked_for(tmp_path):
    _write(tmp_path, {".git/HEAD": "", ".gitignore": "build/\n*.so", "build/a.so": ""})
    assert [entry.name for entry in walk(tmp_path / "build")] == ["a.so"]


def test_a_pattern_that_can_match_nothing_is_passed_over(tmp_path):
    _write(tmp_path, {".gitignore": "[z-a]\n.git*", "b": ""})
    assert [entry.name for entry in walk(tmp_path)] == ["b"]
