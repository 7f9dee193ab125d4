import pytest

from rankwatch.backends.protocol.gpus import Gpu, GpuProcess
from rankwatch.execution.survey.check import HostCheck, Python
from rankwatch.execution.survey.rounds import Failure, Rounds
from rankwatch.execution.survey.vitals import Vitals
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.hosts.parse import parse_spec
from rankwatch.structs import replace
from rankwatch.tui.screens.hosts import HostsScreen
from rankwatch.tui.screenshot import screen_text
from tests.tui.snapshots import assert_dialog, assert_snapshot, showing, until

GPUS = (
    Gpu(0, "GPU-a", "NVIDIA A100", 97, 30 << 30, 40 << 30, 88, (GpuProcess(4121, "ada", True, 29 << 30),)),
    Gpu(1, "GPU-b", "NVIDIA A100", 0, 0, 40 << 30, 31, ()),
)
BUSY = Vitals(12.5, 64, 500 << 30, 80 << 30, 900 << 30, GPUS, None, 0.002, 0, ("a1b2c3",), 0)
ODD = replace(BUSY, gpus=None, gpu_problem="nvidia-smi hangs", runs=(), stale=3, load=70, clock_offset_s=900)
DOWN = Failure("unreachable", "no answer in 10 s. Is it up?")


@pytest.fixture
def made_up(monkeypatch):
    """In place of logging in: n3 is odd, and n4 has gone since it last answered."""

    async def run(self):
        self.answers = {host: ODD if host.name == "n3" else BUSY for host in self.hosts}
        self.answered_at = dict.fromkeys(self.hosts, 0)
        self.failures = {Host("n4"): DOWN}

    monkeypatch.setattr(Rounds, "run", run)


async def test_the_look_and_what_is_launched(made_up):
    saved.add("lab", parse_spec("n[1-5]"))
    launched = []
    async with showing(HostsScreen(launched.append)) as pilot:
        await until(pilot, "4 up")
        await pilot.press("end", "d", "home")
        await until(pilot, "1 disabled")
        assert saved.enabled("lab") == parse_spec("n[1-4]")
        await assert_snapshot(pilot, "hosts")
        await pilot.press("l", "o", "O", "home", "space", "space", "space", "l")
        assert launched == ["@lab", "n[3-4]"]


@pytest.mark.slow
async def test_lists_are_made_edited_imported_and_deleted(made_up, tmp_path):
    (tmp_path / "f").write_text("g1 slots=8\n")
    async with showing(HostsScreen()) as pilot:
        await until(pilot, "No host lists are saved yet")
        await pilot.press("n", "a", "tab", *"-x", "ctrl+s")
        await until(pilot, "cannot start with '-'")
        await assert_dialog(pilot, "host_list")
        await pilot.press("home", "delete", "ctrl+s")
        await until(pilot, "@a  1 host")
        await pilot.press("e", "b", "tab", "end", "enter", "y", "ctrl+s")
        await until(pilot, "@ab  2 hosts")
        await pilot.press("i")
        await assert_dialog(pilot, "import")
        pilot.app.focused.value = str(tmp_path / "f")
        await pilot.press("tab", "a", "b", "enter")
        await until(pilot, lambda: all(words in screen_text(pilot.app) for words in ("@ab already", "Import a host")))
        await pilot.press("tab", "c", "enter")
        await until(pilot, "@abc  1 host")
        assert saved.enabled("abc") == [Host("g1", slots=8)]
        await pilot.press("x")
        await until(pilot, "Delete the list @abc?")
        await assert_dialog(pilot, "delete_list")
        await pilot.press("y")
        await until(pilot, "@ab  2 hosts")
    assert (saved.names(), saved.enabled("ab")) == (["ab"], parse_spec("x,y"))


async def test_read_only_changes_nothing(made_up):
    saved.add("lab", parse_spec("n1"))
    launched = []
    async with showing(screen := HostsScreen(launched.append), read_only=True) as pilot:
        await until(pilot, "1 up")
        await pilot.press(*"ldneixst")
        await pilot.app.workers.wait_for_complete()
        assert (pilot.app.screen, launched, saved.enabled("lab")) == (screen, [], [Host("n1")])
        assert "shell" not in screen_text(pilot.app).lower()


async def test_the_look_of_the_check(made_up, monkeypatch):
    python = Python("python", "/opt/env/bin/python", "3.11.7", {"torch": "2.5.1"}, True, False, None)
    bare = replace(python, path="/usr/bin/python", version="3.6.8", frameworks={})

    async def check(connections, job, on_host):
        *usual, odd, down = job.hosts
        odd_one = HostCheck(odd, None, ODD, "/data", python if job.setup else bare, None, python)
        return [*(HostCheck(host, None, BUSY, "/data", python) for host in usual), odd_one, HostCheck(down, DOWN)]

    monkeypatch.setattr("rankwatch.tui.screens.hosts.check.check", check)
    async with showing(HostsScreen(hosts=parse_spec("n[1-4]"))) as pilot:
        await until(pilot, "3 up")
        await pilot.press("c")
        await until(pilot, "cannot run a job")
        await assert_snapshot(pilot, "hosts_check")
        await pilot.press("e")
        await assert_dialog(pilot, "check_with")
        await pilot.press("m", "enter")
        await until(pilot, "✓ n[1-3]  torch 2.5.1")


@pytest.mark.slow
async def test_real_hosts_come_go_and_ask_about_a_key(lab, monkeypatch):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    monkeypatch.setattr(Rounds.__init__, "__defaults__", (0.1,))
    with lab.cuttable("c1") as net:
        async with showing(screen := HostsScreen(hosts=parse_spec("c1,stranger"))) as pilot:
            await until(pilot, "SHA256:")
            await pilot.press("n")
            await until(pilot, "1 up  1 failing")
            net.cut("c1")
            await until(pilot, "Last answered")
            net.restore("c1")
            await until(pilot, "1 up  1 failing")
        assert not screen.connections.fleet.is_connected(Host("c1"))
