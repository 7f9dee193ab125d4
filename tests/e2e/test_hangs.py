"""Real hangs of real PyTorch ranks, and jobs that only look hung. `make drill` has many more."""

import socket

import pytest

from tests.diagnosis.test_waiting import ras_report
from tests.lab.jobs import Job
from tests.profiles.inject.jobs import needs

DDP = """
    import threading, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    def step(batch):
        model(batch).sum().backward()
        optimizer.step()
"""


@pytest.mark.slow
@needs("torch")
def test_a_rank_that_runs_out_of_batches_is_named_and_the_deadlock_is_ended(rankwatch):
    source = """
    for batch in torch.ones(40 if RANK == 1 else 50, 8):
        step(batch)
    dist.barrier()
    """
    job = Job(rankwatch, DDP + source, "--on-stall", "kill")
    assert job.wait()["state"] == "killed"
    why = rankwatch.json("why", job.id)
    assert why["suspects"][0]["reason"].startswith("left its loop after 40 steps and is in barrier (<string>:")
    assert [why["collective"][key] for key in ("kind", "op", "waiting", "missing")] == [
        "mismatch",
        "all_reduce",
        [0],
        [1],
    ]


@pytest.mark.slow
@needs("torch")
def test_a_rank_at_work_is_no_stall_and_a_stuck_loader_worker_is_one_behind_a_heartbeat(rankwatch):
    source = """
    def beat():
        for count in range(9999):
            print("heartbeat: step", count, "loss=0.5"); time.sleep(0.3)
    def evaluate():
        while not os.path.exists("evaluated"):
            for _ in range(100): model.module(torch.ones(64, 8))
    class Rows(list):
        def __getitem__(self, at):
            if (RANK, at) == (1, 5): time.sleep(600)
            return torch.ones(8)
    threading.Thread(target=beat, daemon=True).start()
    for _ in range(3): step(torch.ones(8))
    if RANK == 0: evaluate()
    for batch in torch.utils.data.DataLoader(Rows(range(9)), num_workers=2):
        step(batch)
    """
    job = Job(rankwatch, DDP + source)
    run = job.until(lambda status: "Rank 0 is working in" in status["reason"])
    assert (run["state"], run["suspects"]) == ("running", [])
    job.touch("evaluated")
    run = job.until(lambda status: status["state"] == "stalled" and "__getitem__" in status["reason"])
    assert (run["suspects"][0]["rank"], "whose worker" in run["reason"]) == (1, True)
    assert run["processes"][0]["waits_in"].startswith("all_reduce")
    assert " waiting " in rankwatch("status", job.id).stdout


@pytest.mark.slow
@needs("torch")
def test_a_rank_that_skips_a_send_is_named_and_not_the_one_that_waits_for_it(rankwatch):
    source = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for step in range(20):
            if RANK == 0: dist.recv(torch.ones(1), group_src=1)
            elif step != 15: dist.send(torch.ones(1), 0)
            dist.all_reduce(torch.ones(1))
    """
    run = Job(rankwatch, source).until(lambda status: status["suspects"] and "all_reduce 16" in status["reason"])
    assert run["reason"].startswith("rank 1 on n2: skipped a send to rank 0")


def test_a_heartbeat_thread_does_not_hide_a_hang(rankwatch):
    source = """
        import threading
        def beat():
            for count in range(9999):
                print("alive", "!" * (count % 60), chr(97 + count % 26)); time.sleep(0.2)
        threading.Thread(target=beat, daemon=True).start()
        print("step 1 loss=0.5")
        time.sleep(600)
    """
    assert Job(rankwatch, source, "--stall-after", 3, "--on-stall", "kill", hosts="n1").wait()["state"] == "killed"


def test_nccls_report_is_asked_of_the_jobs_own_listener(rankwatch, tmp_path):
    """The job stands in for NCCL's RAS thread, as its guide describes it."""
    (tmp_path / "report").write_text(ras_report([41, 40]))
    source = """
        import socket, threading
        def serve(listener):
            while True:
                with listener.accept()[0] as client:
                    for line in client.makefile():
                        if line.lower() == "verbose status\\n": break
                        client.sendall(b"OK\\n")
                    report = open("report").read().replace('"pid": 100', '"pid": ' + open("pid0").read())
                    client.sendall(report.replace('"pid": 101', '"pid": ' + open("pid1").read()).encode())
        open("pid%d" % RANK, "w").write(str(os.getpid()))
        if RANK == 0:
            port = int(os.environ["NCCL_RAS_ADDR"].rpartition(":")[2])
            threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", port))], daemon=True).start()
        time.sleep(600)
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"NCCL_RAS_ADDR=localhost:{free.getsockname()[1]}"
    job = Job(rankwatch, source, "--per-host", 2, "--stall-after", 1, "--env", address, hosts="n1")
    run = job.until(lambda status: status["suspects"])
    assert (run["suspects"][0]["rank"], "rank 0 waits in all_reduce 41" in run["reason"]) == (1, True)


def test_a_fall_back_to_sockets_is_a_warning(rankwatch):
    source = """
        for said in ("NET/IB : No device found.", "Using network Socket"):
            print("elm%d:7:7 [0] NCCL INFO" % RANK, said)
        train()
    """
    run = Job(rankwatch, source).until(lambda status: status["warnings"])
    assert (run["state"], "on elm[0-1] and fell back to TCP" in run["warnings"][0]) == ("running", True)
