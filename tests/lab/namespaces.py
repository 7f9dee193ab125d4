"""Hosts that each have a network of their own, joined by a bridge. The machine's own network is never changed."""

import functools
import os
import shutil
import subprocess

from tests.lab import mounts
from tests.lab.lab import CONNECT, SERVER, Lab
from tests.lab.waiting import until

_IP, _TC = (shutil.which(name, path="/usr/sbin:/sbin:/usr/bin:/bin") for name in ("ip", "tc"))


class NamespaceLab(Lab):
    """Hosts n1, n2, ... at 198.18.0.x on `eth0`. The ssh config reaches them from the bridge, by a ProxyCommand."""

    subnet = "198.18.0"

    def __init__(self, folder, hosts=2, **options):
        super().__init__(folder, hosts=hosts, **options)

    @staticmethod
    @functools.cache
    def obstacle():
        """Why there can be none here; None if there can."""
        if SERVER != "openssh" or not _IP or not mounts.can_unshare("--net"):
            return "network namespaces need root, iproute2 and sshd"
        links = f"{_IP} link add name hub type bridge && {_IP} link add name near type veth peer name far"
        tried = subprocess.run(["unshare", "--net", "sh", "-c", links], capture_output=True, text=True)
        return f"no bridge or veth here: {tried.stderr}" if tried.returncode else None

    def cut(self, host):
        """Pull the cable: packets to and from the host vanish, from us and from the other hosts alike."""
        self._ip(self._hub, f"link set dev {host} nomaster")

    def restore(self, host):
        self._ip(self._hub, f"link set dev {host} master hub")

    def shape(self, host, megabits, both_ways=True):
        """Limit what the host's link carries out of it, and also into it."""
        bucket = f"root tbf rate {megabits}mbit burst 256k latency 20ms"
        self._ip(self.pids[host], f"qdisc replace dev eth0 {bucket}", program=_TC)
        if both_ways:
            self._ip(self._hub, f"qdisc replace dev {host} {bucket}", program=_TC)

    def _start_servers(self):
        self.pids = {}  # by host: a process in its namespace
        self._hub = self._new_namespace()
        self._ip(
            self._hub, "link add name hub type bridge", f"addr add {self.subnet}.253/24 dev hub", "link set hub up"
        )
        servers = []
        for host, address in self.addresses.items():
            node = self.pids[host] = self._new_namespace()
            self._ip(
                self._hub,
                f"link add name {host} type veth peer name eth0 netns {node}",
                f"link set dev {host} master hub up",
            )
            self._ip(node, f"addr add {address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up")
            servers.append(self._start([*_inside(node), *self._view(), *self._sshd_command([address])]))
        self._await_listening(servers)
        with self.ssh_config.open("a") as config:
            config.write(f"  ProxyCommand {' '.join(_inside(self._hub))} {CONNECT} %h %p\n")

    def _new_namespace(self):
        """The pid of a process that holds it."""
        holder = self._start(["unshare", "--net", "sleep", "infinity"])
        until(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        return holder.pid

    def _ip(self, namespace, *commands, program=_IP):
        subprocess.run([*_inside(namespace), program, "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _inside(pid):
    return [shutil.which("nsenter"), f"--net=/proc/{pid}/ns/net"]
