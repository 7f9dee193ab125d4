import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.launch.commands import Commands
from rankwatch.execution.launch.mpirun import daemon_words
from rankwatch.hosts.parse import parse_spec
from rankwatch.job.job import Job
from rankwatch.job.plan import gpu_spec, make_plan
from rankwatch.profiles.catalog import LaunchTable, load_profile


def _commands(line, hosts="a,b", profile=None, **options):
    words = shlex.split(line) if isinstance(line, str) else line
    job = Job(words, parse_spec(hosts), **options)
    table = load_profile(profile or ("plain" if "torch" in line or "accelerate" in line else "mpi")).launch
    plan = make_plan(job, table, job.hosts)
    return plan, Commands(job, table, plan)


@pytest.mark.parametrize(
    ("line", "hosts", "workers", "program"),
    [
        ("torchrun t.py --nproc-per-node 8", "a:2,b", [2, 1], "t.py"),
        ("torchrun --nproc_per_node=3 --nnodes 2:2 -r 3 -m pkg", "a:8,b", [3, 3], "pkg"),
        ("/env/bin/torchrun --standalone --nproc 2 --max-restarts 0 t.py", "a", [2], "t.py"),
        ("python3 -u -m torch.distributed.launch --use_env --nproc-per-node 2 t.py", "a", [2], "t.py"),
        ("./train -np 8", "a:2,b", [2, 1], "./train"),
        ("mpirun -np 4 --mca pml ob1 -x A --tag-output ./train -n 9", "a,b", [2, 2], "./train"),
        ("mpiexec -n 4 ./train", "a:3,b:1", [3, 1], "./train"),
        ("mpirun -N 3 --bind-to=core ./train", "a,b", [3, 3], "./train"),
        ("mpirun --map-by ppr:2:node -np 4 ./train", "a,b", [2, 2], "./train"),
    ],
)
def test_the_launchers_options_decide_the_ranks(line, hosts, workers, program):
    plan, commands = _commands(line, hosts)
    assert list(plan.local_workers.values()) == workers
    assert plan.counts["scheduler"] == len(workers)
    assert commands.launcher.program[0] == program


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("torchrun --standalone t.py", "Leave out --standalone"),
        ("torchrun --node_rank=0 t.py", "Leave out --node-rank"),
        ("torchrun --rdzv-backend c10d --nnodes 3:4 t.py", "the run has 2"),
        ("torchrun --nnodes 1:2 t.py", "the run has 2"),
        ("accelerate launch --multi_gpu --machine_rank=0 t.py", "Leave out --machine_rank"),
        ("torchrun --run-path t.py", "cannot be told apart"),
        ("torchrun --nproc-per-node cpu t.py", "Give a number"),
        ("torchrun --nproc-per-node 3 t.py", "disagree"),
        ("torchrun --nproc-per-node 2", "no program"),
        ("mpirun -np 5 ./train", "places for 4"),
        ("mpirun -np 0 ./train", "Give a number"),
        ("mpirun -H x,y ./train", "gets its hosts from rankwatch"),
        ("mpirun --map-by node ./train", "in order"),
        ("mpirun -np 1 a : -np 1 b", "several programs"),
    ],
)
def test_what_would_defeat_the_plan_is_refused(line, said):
    with pytest.raises(InputError, match=said):
        _commands(line, per_host=2)


@pytest.mark.parametrize("line", ["python train.py -m torch.distributed.run", "mpirun -np 2 a", "echo torchrun"])
def test_other_commands_are_left_alone(line):
    plan, commands = _commands(line, profile="plain")
    assert [commands.argv(process, "") for process in plan.processes] == [line.split()] * 2


@pytest.mark.parametrize(
    ("line", "hosts", "started"),
    [
        ("torchrun --max-restarts 3 t.py", "a:2,b:2", "torchrun --max-restarts 3 t.py"),
        ("torchrun --rdzv-backend c10d --nnodes 1:4 t.py", "a,b", "torchrun --rdzv-backend c10d --nnodes 1:4 t.py"),
        (
            "accelerate launch --multi_gpu t.py",
            "a:2,b:2",
            "accelerate launch --num_machines 2 --num_processes 4 --multi_gpu t.py",
        ),
        ("accelerate launch --num_processes 2 t.py", "a", "accelerate launch --num_processes 2 t.py"),
        ("deepspeed t.py", "a:4", "deepspeed --num_gpus 4 t.py"),
        ("deepspeed t.py", "a:4,b:4", "deepspeed t.py"),
    ],
)
def test_a_launcher_whose_ranks_are_found_runs_once_on_each_host(line, hosts, started):
    plan, commands = _commands(line, hosts, "plain")
    assert [commands.argv(process, "") for process in plan.processes] == [started.split()] * len(plan.hosts)


@pytest.mark.parametrize(
    "line", ["accelerate launch t.py --multi_gpu", "accelerate launch --cpu --num_processes 4 t.py"]
)
def test_an_accelerate_that_starts_one_process_is_a_worker_like_any_other(line):
    plan, commands = _commands(line, "a:2,b:2", "plain")
    assert [commands.argv(process, "") for process in plan.processes] == [line.split()] * 4


def test_a_launcher_that_cannot_start_unequal_counts_is_refused():
    with pytest.raises(InputError, match="equal slots"):
        _commands("deepspeed t.py", "a:2,b:1", "plain")


def test_a_profile_with_an_unknown_launcher_is_refused():
    with pytest.raises(InputError, match="unknown launcher"):
        gpu_spec(Job(["train"], []), LaunchTable(launcher="jsrun"))


def test_torchruns_one_rank_for_each_gpu_asks_the_hosts():
    assert gpu_spec(Job(["torchrun", "--nproc-per-node=gpu", "t.py"], []), LaunchTable()) == "all"


def test_a_restart_changes_the_programs_arguments_and_python_is_torchruns():
    plan, commands = _commands("torchrun --role r t.py --role old", python="/env/python")
    argv = commands.argv(plan.find(1, "scheduler"), "", ["--role", "new"], ["--role"])
    assert " ".join(argv) == "/env/python -m torch.distributed.run --role r t.py --role new"


def test_a_daemons_command_is_run_without_a_shell():
    line = (
        '( . ./.profile; PATH=/o/bin:$PATH ; /o/bin/orted --daemonize -mca x "$(id) b" -mca agent "/p/stubs/remote" )'
    )
    assert daemon_words(line) == ["/o/bin/orted", "-mca", "x", "$(id) b"]
    assert daemon_words('export A;/o/bin/prted --uri "a;b#c"') == ["/o/bin/prted", "--uri", "a;b#c"]
    with pytest.raises(RankwatchError, match="Open MPI"):
        daemon_words("hydra_pmi_proxy --rmk user")


_WORDS = st.sampled_from(["-np", "-N", "--mca", "--nproc-per-node", "--nnodes=", "-m", "-", "--", "2", "²", "gpu", ""])


@given(
    st.sampled_from(["mpirun", "torchrun", "python"]), st.lists(_WORDS, max_size=6), st.sampled_from(["mpi", "torch"])
)
def test_any_command_is_read_whole_or_refused(program, words, profile):
    try:
        _, commands = _commands([program, *words], profile=profile)
    except InputError:
        return
    if launcher := commands.launcher:
        assert [*launcher.words, *launcher.program][-1 - len(words) :] == [program, *words]
