"""Stacks from real processes, on each Python that the machine has, and that asking changes nothing for them."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from rankwatch import profiles
from rankwatch.backends.agent import procs, stacks
from rankwatch.diagnosis.stacks import parse_dump
from tests.lab import python36, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
PRELUDE = "import ctypes, os, re, signal, sys, threading, time\ndef ready(): os.write(1, b'ready\\n')\n"
RUNAWAY = "def tokenize(match=re.compile('(a+)+$').match): ready(); match('a' * 99 + 'b')\n"
PY_SPY = Path(sys.executable).with_name("py-spy")
needs_py_spy = pytest.mark.skipif(not PY_SPY.exists() or os.geteuid() != 0, reason="needs py-spy, and root for it")


def newest_python():
    found = [*Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python"), *Path("/usr/bin").glob("python3.1[2-9]")]
    return sys.executable if sys.version_info >= (3, 12) else max(found, default=None)


class Jobs:
    def __init__(self, python, folder, stack):
        self.python, self.folder, self._stack = python, folder, stack

    def start(self, source, has_probe=True):
        env = {"PYTHONPATH": str(Path(profiles.__file__).with_name("inject")), "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"RANKWATCH_STACKS": str(self.folder)} if has_probe else {}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.python, "-c", PRELUDE + textwrap.dedent(source)]
        job = self._stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
        self._stack.callback(job.kill)
        assert job.stdout.readline() == "ready\n", job.stderr.read()
        return job

    def stack(self, job, wait_s=30):
        return parse_dump(stacks.of_processes({"": procs.look(job.pid)}, str(self.folder), wait_s).get("", ""))

    def stack_once(self, job, condition):
        return until(lambda: condition(stack := self.stack(job, 0.5)) and stack)


@pytest.fixture(params=["ours", "3.6", "3.12 or later"])
def jobs(request, tmp_path, monkeypatch):
    python = {"ours": lambda: sys.executable, "3.6": python36, "3.12 or later": newest_python}[request.param]()
    if python is None:
        pytest.skip(f"needs Python {request.param}")
    monkeypatch.setattr(stacks, "which", lambda *_: None)  # A host without py-spy.
    with contextlib.ExitStack() as stack:
        yield Jobs(python, tmp_path / "probe", stack)


only_ours = pytest.mark.parametrize("jobs", ["ours"], indirect=True)


def ends_quietly(job, output=""):
    assert (*job.communicate("\n", timeout=60), job.returncode) == (output, "", 0)


def test_a_blocking_call_in_c_is_not_cut_short_and_no_file_is_left(jobs):
    job = jobs.start("""
        class Poll(ctypes.Structure): _fields_ = [("fd", ctypes.c_int), ("in", ctypes.c_short), ("out", ctypes.c_short)]
        def load(poll=ctypes.CDLL(None).poll, stdin=Poll(0, 1)): ready(); print(poll(ctypes.byref(stdin), 1, -1))
        load()
    """)
    jobs.stack_once(job, lambda stack: stack.where == "load")
    assert [jobs.stack(job).where for _ in range(5)] == ["load"] * 5
    ends_quietly(job, "1\n")
    assert not list(jobs.folder.iterdir())


def test_the_job_sees_no_thread_of_ours_and_gets_its_signals(jobs):
    job = jobs.start("""
        print(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) or "ready", flush=True)
        input()
        os.kill(os.getpid(), signal.SIGTERM)  # This would end the process through any thread that took it.
        print(int(signal.sigwait([signal.SIGTERM])), len(threading.enumerate()))
    """)
    assert jobs.stack(job).frames
    ends_quietly(job, "15 1\n")


@pytest.mark.parametrize("jobs", ["3.12 or later"], indirect=True)
def test_a_fork_warns_only_of_the_jobs_own_threads(jobs):
    job = jobs.start("""
        import warnings
        def warnings_of_fork():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                os.wait() if os.fork() else os._exit(0)
            return len(caught)
        ready()
        alone = warnings_of_fork()
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
        print(alone, warnings_of_fork())
    """)
    ends_quietly(job, "0 1\n")


def test_stacks_outlast_an_exec_a_childs_exit_and_the_loss_of_signal_handlers(jobs):
    source = """
        os.wait() if os.fork() else sys.exit()
        for number in range(signal.SIGRTMIN, signal.SIGRTMAX): signal.signal(number, signal.getsignal(number))
        def fit(): ready(); sys.stdin.readline()
        fit()
    """
    job = jobs.start(f"os.execv(sys.executable, [sys.executable, '-c', {PRELUDE + textwrap.dedent(source)!r}])")
    jobs.stack_once(job, lambda stack: stack.where == "fit")
    ends_quietly(job)


def test_a_job_that_takes_over_our_descriptors_keeps_its_data(jobs, tmp_path):
    (tmp_path / "data").write_text("batch")
    job = jobs.start(f"""
        os.closerange(3, 64)
        files = [os.open({str(tmp_path / "data")!r}, os.O_RDWR) for _ in range(4)]
        import atexit
        atexit.register(lambda: print(*{{os.read(file, 9).decode() for file in files}}))
        ready(); input()
    """)
    assert not jobs.stack(job, 0.1).known
    ends_quietly(job, "batch\n")
    assert (tmp_path / "data").read_text() == "batch"


def test_a_main_thread_that_computes_with_the_gil_gives_its_stack(jobs):
    job = jobs.start(RUNAWAY + "tokenize()")
    assert jobs.stack_once(job, lambda stack: stack.holds_gil and stack.frames).where == "tokenize"


def test_one_that_blocks_with_the_gil_is_said_to_hold_it_and_is_left_alone(jobs):
    job = jobs.start("""
        class Poll(ctypes.Structure): _fields_ = [("fd", ctypes.c_int), ("in", ctypes.c_short), ("out", ctypes.c_short)]
        ready(); print(ctypes.PyDLL(None).poll(ctypes.byref(Poll(0, 1)), 1, -1))
    """)
    assert not jobs.stack_once(job, lambda stack: stack.holds_gil).known
    ends_quietly(job, "1\n")


@needs_py_spy
@only_ours
def test_py_spy_covers_another_threads_hold_and_a_stopped_process(jobs, monkeypatch):
    job = jobs.start(RUNAWAY + "def fit(): threading.Timer(0.1, tokenize).start(); time.sleep(600)\nfit()")
    monkeypatch.setattr(stacks, "which", lambda *_: str(PY_SPY))
    assert "fit" in str(jobs.stack_once(job, lambda stack: stack.holds_gil and stack.frames).frames)
    job.send_signal(signal.SIGSTOP)
    until(lambda: procs.look(job.pid).state == "T")
    assert "fit" in str(jobs.stack(job).frames)


@only_ours
def test_a_job_with_the_old_handler_is_never_signalled(jobs):
    source = f"""
        import faulthandler
        os.makedirs({str(jobs.folder)!r})
        dump = open({str(jobs.folder)!r} + "/%d.txt" % os.getpid(), "w")
        faulthandler.register(signal.SIGRTMIN + 7, dump, all_threads=True)
        ready(); input()
    """
    job = jobs.start(source, has_probe=False)
    assert not jobs.stack(job).known
    ends_quietly(job)
    assert [path.read_text() for path in jobs.folder.iterdir()] == [""]


@pytest.mark.parametrize(
    "ending",
    [
        "import atexit; atexit.register(hang)",
        "threading.Thread(target=hang).start()",
        # As MXNet's kvstore does after an exception.
        "store = type('Store', (), {'__del__': staticmethod(hang)})(); raise OSError('no batch')",
    ],
)
def test_a_hang_after_the_programs_end_is_in_pythons_exit(jobs, ending):
    job = jobs.start("def hang(write=os.write, sleep=time.sleep): write(1, b'ready\\n'); sleep(600)\n" + ending)
    assert jobs.stack_once(job, lambda stack: stack.main_finished).where == "Python's exit"


@pytest.mark.parametrize(
    "before", ["import atexit; atexit._run_exitfuncs()", "import shutil; shutil.rmtree(os.environ['RANKWATCH_STACKS'])"]
)
def test_a_program_that_goes_on_is_not_in_pythons_exit(jobs, before):
    job = jobs.start(before + "; ready(); input()")
    assert not jobs.stack(job, 0.3).main_finished
    ends_quietly(job)


@pytest.mark.slow
@only_ours
def test_ten_thousand_requests_crash_no_thread_pool_job(jobs):
    source = """
        import select
        from concurrent.futures import ThreadPoolExecutor
        def load(depth): return load(depth - 1) if depth else [0] * 9
        def train():
            ready()
            while not select.select([0], [], [], 0)[0]:
                with ThreadPoolExecutor(8) as pool:
                    assert len(list(pool.map(load, range(16)))) == 16
        train()
    """
    running = [jobs.start(source) for _ in range(4)]
    processes = {str(job.pid): procs.look(job.pid) for job in running}
    for _ in range(10_000 // len(running)):
        dumps = stacks.of_processes(processes, str(jobs.folder), 30)
        assert [" in train\n" in dumps.get(key, "") for key in processes] == [True] * len(running)
    for job in running:
        ends_quietly(job)
