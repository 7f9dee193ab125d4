"""SSH servers on loopback, and a config that calls them n1 to n64."""

import contextlib
import os
import pwd
import shlex
import shutil
import socket
import sys
import uuid
from pathlib import Path

from tests.lab import mounts, processes
from tests.lab.keys import make_key
from tests.lab.relay import Network
from tests.lab.waiting import until

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin:/usr/bin")
SERVER = os.environ.get("RANKWATCH_LAB") or ("openssh" if SSHD else "asyncssh")
USER = pwd.getpwuid(os.getuid()).pw_name
BANNER = "Welcome to the lab, with no last newline"
CONNECT = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("connect.py"))])
PYTHON = sys.executable
_NOBODY = 65534
_ADDRESSES_PER_SSHD = 16  # Its limit.
_NO_LISTENER = "127.0.1.254"


class Lab:
    """The package's docstring lists the hosts and the options."""

    subnet = "127.0.1"

    def __init__(
        self,
        folder,
        python=sys.executable,
        shell=None,
        unprivileged=False,
        hosts=64,
        home=None,
        separate_homes=False,
        variables=None,
        sshd_options=(),
        replaced=None,
    ):
        self.folder = Path(folder).resolve()
        self.home = Path(home).resolve() if home else self.folder / "home"
        self.bin = self.folder / "bin"
        self.ssh_config = self.folder / "ssh_config"
        self.known_hosts = self.folder / "known_hosts"
        self.key = self.folder / "id"
        self.authorized_keys = self.folder / "authorized_keys"
        self.log = self.folder / "sshd.log"
        self.env = {"RANKWATCH_SSH_CONFIG": str(self.ssh_config)}
        self.addresses = {f"n{number}": f"{self.subnet}.{number}" for number in range(1, hosts + 1)}
        self.server = SERVER
        self._python = python and Path(python)
        self._shell = shell
        self._separate_homes = separate_homes
        self._variables = variables or {}
        self._as_nobody = unprivileged and os.geteuid() == 0
        self._sshd_options = sshd_options
        self._replaced = replaced
        self._mark = ("LAB_MARK", uuid.uuid4().hex)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as self._cleanup:
            self._cleanup.callback(processes.end_carrying, [self._mark])
            self._write_files()
            self._start_servers()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def home_of(self, host):
        return self.home / self.addresses[host] if self._separate_homes else self.home

    def processes_on(self, host):
        """The live processes that came from logins to the host."""
        return processes.carrying([self._mark_of(host)])

    def crash(self, host):
        """Kill everything that runs on the host, as a power cut would. It takes logins again at once."""
        processes.end_carrying([self._mark_of(host)])

    def logins(self):
        return self.log.read_text().count("Accepted ")

    def _mark_of(self, host):
        return "LAB_HOST", f"{self._mark[1]}-{self.addresses[host]}"

    @contextlib.contextmanager
    def cuttable(self, *names):
        """More hosts, each behind a relay. Start rankwatch inside the block: it reads the config once."""
        targets = list(self.addresses.values())
        routes = {name: (targets[number % len(targets)], self.port) for number, name in enumerate(names)}
        with Network(routes) as network:
            entries = "".join(
                f"Host {name}\n  HostName {address}\n  Port {port}\n"
                for name, (address, port) in network.addresses.items()
            )
            with self.configured(entries):
                yield network

    @contextlib.contextmanager
    def configured(self, text):
        """Put `text` at the top of the ssh config for a while."""
        path = self.folder / "config.d" / uuid.uuid4().hex
        path.write_text(text)
        try:
            yield
        finally:
            path.unlink()

    def _write_files(self):
        homes = {self.home, *map(self.home_of, self.addresses)}
        for folder in (*homes, self.bin, self.folder / "config.d"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "claims").mkdir(exist_ok=True)
        (self.folder / "claims").chmod(0o1777)
        if self._as_nobody:
            self.folder.chmod(0o755)
            for home in homes:
                os.chown(home, _NOBODY, _NOBODY)
        # While we hold this port on one address, no other lab is given it.
        claim = self._cleanup.enter_context(socket.socket())
        claim.bind((_NO_LISTENER, 0))
        self.port = claim.getsockname()[1]
        self.authorized_keys.write_text(make_key(self.key) + "\n")
        self.host_key = make_key(self.folder / "host_key")
        other_key = make_key(self.folder / "other_key")
        self.known_hosts.write_text(f"[{self.subnet}.*]:* {self.host_key}\nchanged {other_key}\n")
        self.ssh_config.write_text(
            f'Include "{self.folder}/config.d/*"\n'
            + "".join(f"Host {name}\n  HostName {address}\n" for name, address in self.addresses.items())
            + f'Host refused\n  HostName {self.subnet}.1\n  IdentityFile "{self.folder}/other_key"\n'
            f"Host unreachable\n  HostName {_NO_LISTENER}\n"
            f"Host stranger\n  HostName {self.subnet}.1\n  HostKeyAlias stranger\n"
            f"Host changed\n  HostName {self.subnet}.1\n  HostKeyAlias changed\n"
            f'Host * !refused\n  IdentityFile "{self.key}"\n'
            f"Host *\n  Port {self.port}\n  User {USER}\n  IdentitiesOnly yes\n  IdentityAgent none\n"
            f'  UserKnownHostsFile "{self.known_hosts}"\n  GlobalKnownHostsFile /dev/null\n  UpdateHostKeys no\n'
        )
        self._write_login()

    def _write_login(self):
        """What the servers run for each command, in place of the account's own shell, home and PATH."""
        shell = shutil.which(self._shell or "sh")
        assert shell, f"{self._shell} is not installed"
        variables = {"HOME": self.home, "PATH": self._node_path(), "SHELL": shell, self._mark[0]: self._mark[1]}
        start = shlex.quote(shell)
        if self._as_nobody:
            variables |= {"USER": "nobody", "LOGNAME": "nobody"}
            start = f"{shutil.which('setpriv')} --reuid {_NOBODY} --regid {_NOBODY} --clear-groups {start}"
        _write_script(
            self.folder / "login",
            "export " + shlex.join(f"{name}={value}" for name, value in (variables | self._variables).items()),
            f"set -- $SSH_CONNECTION; export LAB_HOST={self._mark[1]}-$3",
            f"export RANKWATCH_CLAIMS_DIR={shlex.quote(str(self.folder / 'claims'))}/$3",
            "HOME=$HOME/$3" if self._separate_homes else "",
            "set --",
            "cd",
            f"printf %s {shlex.quote(BANNER)}" if self._shell else "",
            'command=$SSH_ORIGINAL_COMMAND; unset SSH_ORIGINAL_COMMAND; [ -n "$command" ] && set -- -c "$command"',
            f'exec {start} "$@"',
        )

    def _node_path(self):
        if not self._python:
            return self.bin
        if self._python == Path(sys.executable):
            return f"{self.bin}:{self._python.parent}:/usr/bin:/bin"
        for name in ("python", "python3"):
            _write_script(self.bin / name, f'exec {shlex.quote(str(self._python))} "$@"')
        return f"{self.bin}:/usr/bin:/bin"

    def _start_servers(self):
        addresses = list(self.addresses.values())
        if self.server == "openssh":
            assert SSHD, "RANKWATCH_LAB=openssh, but there is no sshd. Install openssh-server."
            groups = [addresses[at : at + _ADDRESSES_PER_SSHD] for at in range(0, len(addresses), _ADDRESSES_PER_SSHD)]
            commands = [self._sshd_command(group) for group in groups]
        else:
            script = Path(__file__).with_name("asyncssh_server.py")
            commands = [[sys.executable, "-I", "-Wignore", str(script), str(self.folder), str(self.port), *addresses]]
        self._await_listening([self._start([*self._view(), *command]) for command in commands])

    def _await_listening(self, servers):
        def listening():
            assert all(server.poll() is None for server in servers), self.log.read_text()
            return self.log.read_text().count("Server listening on") == len(self.addresses)

        until(listening)

    def _start(self, command):
        server = processes.start_server(command, self.log)
        self._cleanup.callback(processes.end_child, server)
        return server

    def _view(self):
        if self._as_nobody:
            pythons = [self._python.resolve().parent.parent] if self._python else []
            visible = dict.fromkeys([self.folder, self.home, Path(sys.base_prefix), Path(sys.prefix), *pythons])
            return mounts.private_view(visible, self._replaced)
        lacks_folder = self.server == "openssh" and os.geteuid() == 0 and not os.path.isdir("/run/sshd")
        if self._replaced or (lacks_folder and mounts.can_unshare("--mount")):
            return mounts.private_view(replaced=self._replaced)
        if lacks_folder:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # As sshd's service does when it starts.
        return []

    def _sshd_command(self, addresses):
        config = self.folder / f"sshd_config.{addresses[0]}"
        lines = [
            "MaxStartups 200",  # One sshd stands for 16 hosts. For this option alone, the last line wins.
            *self._sshd_options,
            *(f"ListenAddress {address}:{self.port}" for address in addresses),
            f'HostKey "{self.folder}/host_key"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            f'SetEnv "HOME={self.home}"',  # Keeps the account's shell from reading its real start-up files.
            f"ForceCommand exec {shlex.quote(str(self.folder / 'login'))}",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "PidFile none",
            "PrintMotd no",
            "StrictModes no",
            "UsePAM no",
        ]
        config.write_text("\n".join(lines) + "\n")
        return [SSHD, "-D", "-e", "-f", str(config)]


def _write_script(path, *lines):
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
