"""Which ciphers and key exchanges to offer: those that the config allows, the cheapest first."""

import functools

from asyncssh import encryption, kex, mac, public_key

from rankwatch.backends.transports.ssh.config import ConfigError, matches
from rankwatch.backends.transports.ssh.host_keys import Known
from rankwatch.backends.transports.ssh.target import Target

# In asyncssh, AES-GCM is one call for a packet, and ChaCha20-Poly1305 is several.
_CHEAP = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "mlkem768x25519-sha256", "curve25519-sha256")
_KINDS = {
    "Ciphers": (encryption.get_encryption_algs(), encryption.get_default_encryption_algs()),
    "KexAlgorithms": (kex.get_kex_algs(), kex.get_default_kex_algs()),
    "MACs": (mac.get_mac_algs(), mac.get_default_mac_algs()),
    "HostKeyAlgorithms": (
        public_key.get_certificate_algs() + public_key.get_public_key_algs(),
        public_key.get_default_certificate_algs() + public_key.get_default_public_key_algs(),
    ),
}


def algorithms(target: Target, known: Known) -> dict[str, list[str]]:
    """Arguments for `asyncssh.connect`."""
    ciphers, exchanges, macs, host_keys = (_allowed(kind, target.option(kind.lower())) for kind in _KINDS)
    # A server has several keys. Ask for one that we can check, and else for the type that ssh would store.
    checkable = {name.decode() for key in known.keys for name in key.sig_algorithms}
    host_keys = [name for name in host_keys if known.authorities or "-cert-" not in name]
    host_keys.sort(key=lambda name: ("-cert-" not in name, name not in checkable, name != "ssh-ed25519"))
    return {
        "encryption_algs": ciphers,
        "kex_algs": exchanges,
        "mac_algs": macs,
        "server_host_key_algs": host_keys,
        "compression_algs": ["zlib@openssh.com", "none"] if target.enabled("compression") else ["none"],
    }


@functools.cache
def _allowed(kind: str, setting: str) -> list[str]:
    possible, usual = ([name.decode() for name in names] for names in _KINDS[kind])
    named = [name for pattern in setting.lstrip("+-^").split(",") for name in possible if matches(name, [pattern])]
    if setting.startswith("-"):
        allowed = [name for name in usual if name not in named]
    else:
        allowed = usual + named if setting[:1] in ("", "+", "^") else named
    if not allowed:
        raise ConfigError(f"only `--transport ssh` can use {kind} {setting}")
    return sorted(dict.fromkeys(allowed), key=lambda name: _CHEAP.index(name) if name in _CHEAP else len(_CHEAP))
