"""We read an ssh config as `ssh -G` does."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankwatch.backends.transports.ssh.config import SshConfig
from rankwatch.backends.transports.ssh.target import resolve
from rankwatch.backends.transports.system_ssh import ssh_command
from rankwatch.hosts.host import Host
from tests.backends.transports.helpers import needs_ssh, using

LINES = [
    "Host a", "Host a* !ab", "host=b ab # both", "Host *", "Host ?", "Host !a", "Host A", 'Host "b"', "Host a,b",
    "Match all", "Match host real-*", "Match originalhost a,b user ann", "Match !host a", "Match user *,!ann",
    "Match final", 'Match exec "test %n = a"', "Match Host A",
    "HostName real-%h", "  HOSTNAME = Other", "User ann", "User=bob", "Port 2200", "\tport 2201 # not 22",
    "ProxyJump u@j:2", "ProxyJump none", "ProxyCommand nc %h %p # kept", 'IdentityFile "/a b"', "IdentityFile /c",
    "HostKeyAlias alias", "Include {folder}/part*", "Include {folder}/absent", "# a remark", "",
]  # fmt: skip


@needs_ssh
@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(LINES), min_size=4, max_size=14),
    st.sampled_from([Host("a"), Host("ab"), Host("A"), Host("b", "ann", 7)]),
    st.sampled_from(["\n", "\r\n"]),
)
async def test_agrees_with_ssh(tmp_path, lines, host, newline):
    (tmp_path / "part2").write_text("Port 2\nHost a\nUser second\n")
    (tmp_path / "part1").write_text("Host a*\nPort 1\nHost none\n")
    (config := tmp_path / "config").write_text(
        newline.join([*lines, "Host *", "IdentityFile /z"]).format(folder=tmp_path)
    )
    said = subprocess.check_output(ssh_command(config, host, "-G", "-T"), text=True).splitlines()
    ours = await SshConfig(config).options(host)
    for keyword in ("hostname", "user", "port", "proxyjump", "proxycommand", "identityfile", "hostkeyalias"):
        theirs = [line.partition(" ")[2] for line in said if line.startswith(f"{keyword} ")]
        assert [value for value in dict.fromkeys(ours.get(keyword, [])) if value != "none"] == theirs


async def test_hops_and_tokens(tmp_path):
    (config := tmp_path / "config").write_text(
        "\ufeffHost n\nProxyJump First,ssh://bo@[::1]:2\nIdentityFile /k/%r@%h:%p%%\nUser al\nHost First\nPort 9\n"
    )
    target = await resolve(SshConfig(config), Host("n"))
    assert list(map(str, target.paths("identityfile"))) == ["/k/al@n:22%"]
    assert (target.jump.host, target.jump.jump.port) == (Host("::1", "bo", 2), 9)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot read"),
        ('\nUser "x', "config line 2: no closing quotation"),
        ("User", "line 1: User has no value"),
        ("Port many", "many is not a port"),
        ("Include {config}", "includes itself"),
        ("ProxyJump n1", "leads back to itself"),
        ("ProxyJump j:x", "is not [user@]host[:port]"),
        ("IdentityFile %z", "unknown token %z"),
        ("Ciphers rot13", "Ciphers rot13"),
        ("User a;b\nProxyCommand true %r", "not safe"),
        pytest.param("Match weather fine", "line 1", marks=needs_ssh),
    ],
)
async def test_a_bad_config_is_explained(tmp_path, text, complaint):
    config = tmp_path / "config"
    if text:
        config.write_text(f"{text.format(config=config)}\nHostName 127.0.1.254\nUserKnownHostsFile none\n")
    async with using(config) as hosts:
        failure = await hosts.failure("n1")
    assert failure.cause == "bad set-up" and complaint in failure.detail
