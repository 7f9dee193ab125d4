"""A run outlives its watcher, its connections and full disks."""

import os
import signal

import pytest

from tests.lab import Lab, Rankwatch, until
from tests.lab.jobs import Job, program

NOISE = """
    import random
    random.seed(RANK)
    with open("copy%d" % RANK, "wb", 0) as copy:
        while not os.path.exists("stop"):
            data = random.getrandbits(8 * 3000).to_bytes(3000, "big")
            os.write(1 + data[0] % 2, data)
            copy.write(data)
            time.sleep(0.02)
"""


def await_growth(path):
    size = until(lambda: path.exists() and path.stat().st_size)
    until(lambda: path.stat().st_size > size + 50_000)


def test_every_byte_is_there_once_after_kill_9_and_cut_connections(rankwatch, lab, tmp_path):
    with lab.cuttable("c1", "c2") as net:
        watcher = rankwatch.start("run", "-H", "c1,c2", *program(NOISE))
        for _ in range(2):
            await_growth(until(lambda: next(rankwatch.home.rglob("worker-1.log"), None)))
            watcher.kill()
            net.cut("c1"), net.cut("c2")
            await_growth(tmp_path / "copy0")
            net.restore("c1"), net.restore("c2")
            watcher = rankwatch.start("watch", "last")
        (tmp_path / "stop").touch()
        assert watcher.wait(60) == 0
        for rank in (0, 1):
            stored = rankwatch("logs", "last", "--rank", rank, text=False).stdout
            assert stored == (tmp_path / f"copy{rank}").read_bytes()


@pytest.mark.parametrize("how", ["cut", pytest.param("freeze", marks=pytest.mark.slow)])
def test_a_lost_connection_shows_as_unreachable_and_comes_back(rankwatch, lab, how):
    with lab.cuttable("c1", "c2") as net:
        job = Job(rankwatch, "train()", "--on-stall", "kill", hosts="c1,c2")
        job.until_training()
        getattr(net, how)("c2")
        run = job.until(lambda status: status["processes"][1]["state"] == "unreachable")
        assert (run["state"], run["processes"][0]["state"]) == ("running", "running")
        getattr(net, how)("c1")
        assert job.until_state("unknown")["speed"] is None
        net.restore("c1"), net.restore("c2")
        job.until(lambda status: status["processes"][1]["step"] > run["step"] + 5 and status["state"] == "running")
        job.touch("stop")
        assert job.wait()["state"] == "succeeded"
    steps = [int(line.split()[1]) for line in job.log(1).splitlines()]
    assert steps == list(range(1, len(steps) + 1))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_leaving_says_that_the_job_goes_on_and_hands_it_over(rankwatch, tmp_path, number):
    watcher = rankwatch.start("run", "-H", "localhost,n1", *program("train()"))
    until(lambda: "running" in watcher.stderr.readline())
    os.killpg(watcher.pid, number)
    assert "goes on" in watcher.communicate(timeout=60)[1]
    run = rankwatch.json("status", "last")
    assert (run["state"], run["supervised"], len(rankwatch.job_processes())) == ("running", True, 2)


@pytest.mark.slow
def test_a_run_with_no_controller_is_unsupervised_and_a_frozen_one_is_bypassed(rankwatch):
    job = Job(rankwatch, "train()", hosts="n1")
    job.until_training(1)
    until(rankwatch.supervisors)[0].suspend()
    assert job.status()["state"] == "running"
    rankwatch.kill_supervisors()
    [run] = rankwatch.json("ls")["runs"]
    assert (run["state"], run["supervised"]) == ("running", False)


def test_logs_follow_to_the_end_and_reach_a_terminal_as_text(rankwatch):
    job = Job(rankwatch, r"print('\x1b]0;title\x07\x1b[2Jred'); await_file('stop'); print('1%\r2%\rdone', end='')")
    follower = rankwatch.start("logs", job.id, "-f")
    first = follower.stdout.readline()
    job.touch("stop")
    assert sorted([first.rstrip(), *follower.stdout.read().splitlines()]) == [
        "[0] done",
        "[0] red",
        "[1] done",
        "[1] red",
    ]


@pytest.mark.slow
def test_a_reboot_is_reported_as_one(home, tmp_path):
    boot_id = tmp_path / "boot_id"
    boot_id.write_text("first\n")
    if os.geteuid():
        pytest.skip("giving hosts a boot id of their own needs root")
    with Lab(tmp_path / "lab", hosts=1, replaced={"/proc/sys/kernel/random/boot_id": boot_id}) as lab:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            job = Job(rankwatch, "train()", hosts="n1")
            job.until_training(1)
            rankwatch.kill_supervisors()
            lab.crash("n1")
            boot_id.write_text("second\n")
            run = job.wait()
        finally:
            rankwatch.close()
    assert (run["state"], run["reason"]) == ("failed", "n1 rebooted, which ended its processes.")
    assert run["processes"][0]["exit_code"] is None


def test_a_full_disk_here_harms_neither_the_job_nor_its_logs(small_disk, lab, tmp_path):
    rankwatch = Rankwatch(small_disk.path / "home", lab.env, tmp_path)
    try:
        job = Job(rankwatch, "train(pace=0.005)", hosts="n1")
        job.until_training()
        small_disk.fill()
        run = job.until(lambda status: any("cannot be stored" in warning for warning in status["warnings"]))
        assert run["state"] == "running"
        small_disk.free()
        job.touch("stop")
        assert job.wait()["state"] == "succeeded"
        assert job.log(0) == next((lab.home).rglob(f"{job.id}/1/host-0/worker-0.log")).read_bytes()
    finally:
        rankwatch.close()


def test_a_full_disk_on_a_node_is_named_and_loses_no_exit_code(small_disk, home, tmp_path):
    with Lab(tmp_path / "lab", hosts=1, home=small_disk.path) as lab:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            job = Job(rankwatch, "await_file('stop'); os._exit(3)", hosts="n1")
            small_disk.fill()
            job.until(lambda status: any("disk of n1 is full" in warning for warning in status["warnings"]))
            job.touch("stop")
            run = job.wait()
        finally:
            rankwatch.close()
    assert (run["state"], run["processes"][0]["exit_code"]) == ("failed", 3)


@pytest.mark.slow
def test_a_watcher_takes_over_from_a_controller_that_can_no_longer_log_in(rankwatch, lab, tmp_path):
    key, config = tmp_path / "key", tmp_path / "config"
    key.write_bytes(lab.key.read_bytes())
    config.write_text(lab.ssh_config.read_text().replace(f'"{lab.key}"', '"~/key"'))
    rankwatch.env["HOME"] = str(tmp_path)
    job = Job(rankwatch, "train()", "-F", config, hosts="n1")
    rankwatch.kill_supervisors()
    rankwatch("wait", job.id, "--timeout", 0, check=False, env={"HOME": str(tmp_path / "keyless")})
    until(lambda: "login refused" in (job.folder / "status.json").read_text())
    assert job.status()["state"] == "running"
    job.touch("stop")
    assert job.wait()["state"] == "succeeded"


@pytest.mark.slow
def test_a_reader_that_has_gone_ends_no_job_and_fakes_no_success(rankwatch):
    def status_into_a_closed_pipe(*words):
        reading, writing = os.pipe()
        os.close(reading)
        with open(writing, "w") as pipe:
            return rankwatch.start(*words, stdout=pipe, stderr=pipe).wait(100)

    assert status_into_a_closed_pipe("run", "-H", "n1", *program("train()")) == 141
    run = rankwatch.json("status", "last")
    assert (run["state"], run["supervised"]) == ("running", True)
    rankwatch("kill", "last")
    assert "SIGTERM" in rankwatch("status", "last").stdout
    assert [status_into_a_closed_pipe(command, "last") for command in ("wait", "status")] == [141, 0]
    assert status_into_a_closed_pipe("status", "nothing", "--json") == 2
