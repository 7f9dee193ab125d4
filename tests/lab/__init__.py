"""Real hosts on loopback, for tests, benchmarks and screenshots. Each class is a context manager that needs no
pytest, and ends every process that it or its jobs left.

Lab(folder, ...), or the fixture `lab`: SSH hosts n1 to n64, and four that fail: `refused`, `unreachable`,
`stranger` (unknown key) and `changed`. The server is sshd; with none, or RANKWATCH_LAB=asyncssh, asyncssh's.
    python=PYTHON         what `python3` is on the hosts: ours (with MXNet), `python36()`, or None for none
    shell=None            the login shell (bash, dash, zsh, tcsh, fish); it then prints BANNER, with no last newline
    unprivileged=False    as root, run the hosts' processes as nobody; they reach `home`, but not `tmp_path`
    hosts=64              how many
    home=None             the folder for homes, such as a SmallDisk's path
    separate_homes=False  a home for each host, in place of a shared one
    variables=None        more environment for logins
    sshd_options=()       lines for sshd's config, which win over ours
    replaced=None         system files, and the files that the hosts see in their place (root only)
  .env .ssh_config .known_hosts .key .host_key .authorized_keys .addresses .port .server .log
  .home .home_of(host) .bin (first on the hosts' PATH) .logins() .processes_on(host) .crash(host)
  with .configured(text): more ssh config, at its top
  with .cuttable("c1", ...) as net: n1, ... under new names, behind relays;
      net.cut(host) .freeze(host) .restore(host) .connections(host)

Rankwatch(home, env, cwd), or the fixture `rankwatch` (on `lab`): the real command line.
  (*args, check=True, timeout=120, input=None, env=None) .json(*args) .start(*args) .job_processes() .close()
  .supervisors() .kill_supervisors(); jobs.py launches small programs with it

Terminal(rankwatch, *args, size=(160, 50)): the same in a pseudo-terminal.
  .press(keys) .sees(words) .shows(pattern) .answer_s(keys, pattern) .hang_up() .exit_status() .received .writes

These three need root. `obstacle()` says why one cannot be had, and its fixture then skips.
NamespaceLab(folder, hosts=2, ...), or `namespace_lab`: a Lab with a network for each host. .cut(host) .restore(host)
  .shape(host, megabits, both_ways=True) .pids[host] (a process in its namespace)
SmallDisk(folder, megabytes=4), or `small_disk`: .path .fill() .free()
Slurm(folder, proctrack="linuxproc", gpus=0), or `slurm`: .nodes .env .run(*command) .sbatch(script, *options) -> job
  .output(job) .state(job) .cancel(job); with .salloc(nodes=2) as env: the variables of an allocation

until(condition, timeout=60) and `await eventually(...)` return the condition's first true value.
"""

from tests.lab.command import Rankwatch
from tests.lab.disk import SmallDisk
from tests.lab.lab import BANNER, PYTHON, Lab
from tests.lab.namespaces import NamespaceLab
from tests.lab.pythons import python36
from tests.lab.slurm import Slurm
from tests.lab.terminal import Terminal
from tests.lab.waiting import eventually, until

__all__ = [
    "BANNER",
    "PYTHON",
    "Lab",
    "NamespaceLab",
    "Rankwatch",
    "Slurm",
    "SmallDisk",
    "Terminal",
    "eventually",
    "python36",
    "until",
]
