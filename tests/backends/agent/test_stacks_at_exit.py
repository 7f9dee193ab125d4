"""As MXNet's kvstore does after an exception: Python's exit handlers have run, and a destructor never returns."""

import os
import subprocess
import sys
from pathlib import Path

from rankwatch import profiles
from rankwatch.backends.agent import procs, stacks

JOB = """\
import os, time

class Store:
    def __del__(self, write=os.write, sleep=time.sleep):
        write(1, b"hanging\\n")
        sleep(600)

store = Store()
raise OSError("no batch")
"""


def test_a_hang_in_a_destructor_is_seen_to_be_after_the_end(tmp_path):
    hook = {"PYTHONPATH": str(Path(profiles.__file__).with_name("inject")), "RANKWATCH_STACKS": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", JOB], env=os.environ | hook, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"hanging\n"
            assert stacks.of_processes({"rank": procs.look(job.pid)}, str(tmp_path)) == {"rank": stacks.FINISHED}
        finally:
            job.kill()
