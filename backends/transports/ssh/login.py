"""Logging in to one server, and saying why it failed."""

import collections
import contextlib
import os
import shlex
import socket
from pathlib import Path

import asyncssh

from rankwatch.backends.transport import Cause, HostError, Prompter
from rankwatch.backends.transports import pacing
from rankwatch.backends.transports.ssh.algorithms import algorithms
from rankwatch.backends.transports.ssh.client import Client
from rankwatch.backends.transports.ssh.host_keys import HostKeys, Known, entry_name
from rankwatch.backends.transports.ssh.identities import Identities, KeyFile
from rankwatch.backends.transports.ssh.person import Conversation, Person
from rankwatch.backends.transports.ssh.proxy import Proxy
from rankwatch.backends.transports.ssh.target import Target
from rankwatch.backends.transports.system_ssh import looks_busy, ssh_command
from rankwatch.text import printable

Connection = asyncssh.SSHClientConnection


class Shared:
    """What the logins of one transport have in common."""

    def __init__(self, config: Path | None, prompter: Prompter | None) -> None:
        self.config = config
        self.person = Person(prompter)
        self.host_keys = HostKeys()
        self.key_files: dict[Path, KeyFile] = {}
        self.gate = pacing.Gate(pacing.LOGINS_AT_ONCE, patience=0.5)
        self.server_gates: dict[object, pacing.Gate] = collections.defaultdict(
            lambda: pacing.Gate(pacing.LOGINS_PER_SERVER, patience=1)
        )


class _UntrustedKey(Exception):
    def __init__(self, key: asyncssh.SSHKey) -> None:
        self.key = key


class Login:
    def __init__(self, shared: Shared, target: Target, tunnel: Connection | None) -> None:
        self._shared = shared
        self._target = target
        self._tunnel = tunnel
        seconds = target.option("connecttimeout")
        self._seconds = (seconds.isdecimal() and int(seconds)) or pacing.LOGIN_TIMEOUT
        self._clock = pacing.Clock(self._seconds)
        self._conversation = Conversation(shared.person, self._clock, target.enabled("batchmode"))
        self._tolerated: asyncssh.SSHKey | None = None
        self._by_hand = shlex.join(ssh_command(shared.config, target.host))

    async def connect(self) -> Connection:
        try:
            return await pacing.retrying(self._attempt)
        except _UntrustedKey as untrusted:
            await self._decide_on(untrusted.key)
        try:
            return await pacing.retrying(self._attempt)
        except _UntrustedKey:
            raise self._error("changed host key", "it showed two keys in a row. Is the name several hosts?") from None

    async def _attempt(self) -> Connection:
        target, shared = self._target, self._shared
        known = shared.host_keys.known(target)
        known.keys += [self._tolerated] if self._tolerated else []
        command = target.proxy_command
        # The hosts that use a ProxyCommand probably all log in to one gateway.
        server = "proxy" if command else (target.route[:-1], target.hostname, target.port)
        async with shared.server_gates[server].slot(), shared.gate.slot():
            with contextlib.ExitStack() as cleanup:
                cleanup.callback(self._conversation.end)
                identities = Identities(target, shared.key_files, self._conversation)
                cleanup.callback(identities.close)
                client = Client(target, identities, self._conversation, keys_only=self._tolerated is not None)
                arguments = self._arguments(known)
                on_failure = cleanup.enter_context(contextlib.ExitStack())
                proxy = on_failure.enter_context(contextlib.closing(Proxy(command))) if command else None
                try:
                    async with self._clock.running():
                        connection = await asyncssh.connect(
                            sock=proxy.socket if proxy else None, client_factory=lambda: client, **arguments
                        )
                except (OSError, UnicodeError, asyncssh.Error) as error:
                    if client.offered_key:
                        raise _UntrustedKey(client.offered_key) from None
                    raise self._explain(error, client, identities, proxy) from None
                client.on_lost = on_failure.pop_all().close
                return connection

    def _arguments(self, known: Known) -> dict[str, object]:
        target = self._target
        families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
        return {
            "host": target.hostname,
            "port": target.port,
            "username": target.user,
            "tunnel": self._tunnel,
            "family": families.get(target.option("addressfamily"), socket.AF_UNSPEC),
            "local_addr": (address, 0) if (address := target.option("bindaddress")) else None,
            "host_key_alias": target.option("hostkeyalias") or None,
            "known_hosts": (known.keys, known.authorities, known.revoked),
            "preferred_auth": target.option("preferredauthentications") or (),
            "public_key_auth": target.enabled("pubkeyauthentication", "yes"),
            "password_auth": target.enabled("passwordauthentication", "yes"),
            "kbdint_auth": target.enabled("kbdinteractiveauthentication", "yes"),
            "gss_host": (target.option("gssapiserveridentity") or target.hostname) if _wants_gssapi(target) else None,
            "gss_auth": target.enabled("gssapiauthentication"),
            "gss_kex": target.enabled("gssapikeyexchange"),
            "gss_delegate_creds": target.enabled("gssapidelegatecredentials"),
            "keepalive_interval": pacing.KEEPALIVE_INTERVAL,
            "keepalive_count_max": pacing.KEEPALIVE_PROBES,
            # We see to these ourselves.
            "config": None,
            "client_keys": None,
            "x509_trusted_certs": None,
            "login_timeout": 0,
            **algorithms(target, known),
        }

    async def _decide_on(self, key: asyncssh.SSHKey) -> None:
        """Return if the login may go on with this key."""
        target, host_keys = self._target, self._shared.host_keys
        policy = target.option("stricthostkeychecking", "ask").lower()
        lax = policy in ("no", "off", "false")
        name = target.host.name + (f" ({entry_name(target)})" if entry_name(target) != target.host.name else "")
        shown = f"{key.get_algorithm()} {key.get_fingerprint()}"
        async with self._conversation.turn() if policy == "ask" else contextlib.nullcontext():
            known = host_keys.known(target)
            if key in known.keys:  # Accepted meanwhile, under another name.
                return
            if known.pinned_in and lax:
                self._tolerated = key  # As ssh does: keys may log in, but no password is sent.
            elif known.pinned_in:
                forget = shlex.join(["ssh-keygen", "-R", entry_name(target), "-f", str(known.pinned_in)])
                raise self._error("changed host key", f"it now shows {shown}. If you expected that, run `{forget}`.")
            elif lax or policy == "accept-new":
                host_keys.accept(target, key)
            elif policy == "ask" and await self._conversation.confirm(
                f"{name} is not a known host. Its key is {shown}. Trust it?"
            ):
                self._shared.person.was_needed |= not host_keys.accept(target, key)
            else:
                remedy = f"run `{self._by_hand}` once and accept it"
                if policy != "ask":
                    remedy = "add it to known_hosts, since StrictHostKeyChecking is on"
                raise self._error("unknown host key", f"it shows {shown}. If that is right, {remedy}.")

    def _explain(self, error: Exception, client: Client, identities: Identities, proxy: Proxy | None) -> HostError:
        target = self._target
        where, try_it = f"{target.hostname} port {target.port}", f"Try `{self._by_hand}`."
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            return self._error("changed host key", f"{error.reason}. Ask the host's administrator.")
        if isinstance(error, asyncssh.PermissionDenied) or "authentication failures" in str(error):
            if identities.still_locked:
                why = f"{identities.still_locked} needs its passphrase. Add it to an agent with `ssh-add`."
            elif client.answered:
                why = f"the password or code of {target.user} was not accepted. {try_it}"
            elif client.wanted_an_answer:
                why = (
                    f"no key of {target.user} was accepted, and no password or code was given. Install a key with "
                    f"`ssh-copy-id`, or open a ControlMaster and use `--transport ssh`."
                )
            else:
                why = f"no key of {target.user} was accepted. Check User, IdentityFile and `ssh-add -l`. {try_it}"
            if untried := _methods_left_to_ssh(target):
                why += f" If you log in by {' or '.join(untried)}, use `--transport ssh`."
            return self._error("login refused", why)
        if isinstance(error, asyncssh.KeyExchangeFailed):
            return self._error("bad set-up", f"{error.reason[:200]}. Use `--transport ssh`.")
        if isinstance(error, TimeoutError):
            return self._error("unreachable", f"no answer from {where} in {self._seconds} s. Is it up?")
        if proxy and proxy.errors and not looks_busy(proxy.errors):
            return self._error("unreachable", f"its ProxyCommand said: {proxy.errors[-300:].rstrip('.')}. {try_it}")
        if isinstance(error, asyncssh.ChannelOpenError) and target.jump:
            return self._error("unreachable", f"{target.jump.host.name} cannot reach {where}: {error.reason}. {try_it}")
        if isinstance(error, asyncssh.ConnectionLost | ConnectionResetError | BrokenPipeError):
            kind = HostError if client.answered else pacing.Dropped
            return kind(target.host, "unreachable", printable(f"{where} hung up before the login ended. {try_it}"))
        if isinstance(error, socket.gaierror | UnicodeError):
            return self._error("unreachable", f"the name {target.hostname} is not known. Check its spelling.")
        said = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        return self._error("unreachable", f"{where}: {said}. Is it up, and does sshd listen there?")

    def _error(self, cause: Cause, detail: str) -> HostError:
        return HostError(self._target.host, cause, printable(detail))


def _wants_gssapi(target: Target) -> bool:
    return target.enabled("gssapiauthentication") or target.enabled("gssapikeyexchange")


def _methods_left_to_ssh(target: Target) -> list[str]:
    """Those that the config turns on, and that only the system's ssh is sure to do.

    Host-based logins need ssh's setuid helper, and asyncssh does Kerberos only with the optional package gssapi.
    """
    wanted = {"HostbasedAuthentication": target.enabled("hostbasedauthentication"), "GSSAPI": _wants_gssapi(target)}
    return [name for name, is_wanted in wanted.items() if is_wanted]
