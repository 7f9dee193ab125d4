"""The user's known_hosts files."""

import base64
import contextlib
import hmac
import os
from pathlib import Path

import asyncssh
from msgspec import Struct

from rankwatch.backends.transports.ssh.target import Target


class Known(Struct):
    keys: list[asyncssh.SSHKey]
    authorities: list[asyncssh.SSHKey]
    revoked: list[asyncssh.SSHKey]
    # The file that holds a key under exactly this name. Any other key is then a changed one.
    pinned_in: Path | None = None


class HostKeys:
    def __init__(self) -> None:
        self._files: dict[Path, tuple[tuple[int, int], asyncssh.SSHKnownHosts]] = {}
        self._accepted: dict[str, asyncssh.SSHKey] = {}

    def known(self, target: Target) -> Known:
        name = entry_name(target)
        known = Known([self._accepted[name]] if name in self._accepted else [], [], [])
        system = target.paths("globalknownhostsfile", "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")
        files = {path: self._read(path) for path in (*_own_files(target), *system)}
        # As in ssh, a key that is stored with no port serves any port that has none of its own.
        for asked in dict.fromkeys([name, target.option("hostkeyalias", target.hostname)]):
            wants_keys = not known.keys
            for path, entries in files.items():
                keys, authorities, revoked, *_ = entries.match(asked, "", None)
                known.keys += keys if wants_keys else []
                known.authorities += authorities
                known.revoked += revoked
                if keys and asked == name:
                    known.pinned_in = known.pinned_in or path
        return known

    def accept(self, target: Target, key: asyncssh.SSHKey) -> bool:
        """Trust a key from now on. False if it could not be stored, so that only this process knows it."""
        name = entry_name(target)
        self._accepted[name] = key
        if target.enabled("hashknownhosts"):
            salt = os.urandom(20)
            parts = (base64.b64encode(part).decode() for part in (salt, hmac.digest(salt, name.encode(), "sha1")))
            name = "|1|" + "|".join(parts)
        line = b" ".join([name.encode(), *key.export_public_key().split()[:2]]) + b"\n"
        for path in _own_files(target)[:1]:
            with contextlib.suppress(OSError):
                path.parent.mkdir(0o700, exist_ok=True)
                with path.open("ab") as file:
                    file.write(line if path.read_bytes()[-1:] in (b"", b"\n") else b"\n" + line)
                return path.is_file()
        return False

    def _read(self, path: Path) -> asyncssh.SSHKnownHosts:
        """Parsed again only when it has changed, as when the user accepts a key in another terminal."""
        entries = asyncssh.SSHKnownHosts()
        with contextlib.suppress(OSError):
            status = path.stat()
            version = (status.st_mtime_ns, status.st_size)
            if path in self._files and self._files[path][0] == version:
                return self._files[path][1]
            for line in path.read_text("utf-8-sig", "replace").splitlines():
                with contextlib.suppress(ValueError):  # ssh skips a damaged line too.
                    entries.load(line)
            self._files[path] = (version, entries)
        return entries


def entry_name(target: Target) -> str:
    usual = target.hostname if target.port == 22 else f"[{target.hostname}]:{target.port}"
    return target.option("hostkeyalias", usual)


def _own_files(target: Target) -> list[Path]:
    return target.paths("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2")
