"""Unknown, changed, revoked and certified host keys."""

import subprocess

import asyncssh
import pytest

from tests.backends.transports.helpers import Answers, needs_ssh, needs_sshd, using
from tests.lab import Lab


@pytest.fixture
def known(lab, tmp_path):
    """The known_hosts file of n1, n2 and n3, at first absent."""
    with lab.configured(f"Host n1 n2 n3\nUserKnownHostsFile {tmp_path}/known\n"):
        yield tmp_path / "known"


@needs_ssh
@pytest.mark.parametrize("hashed", ["yes", "no"])
async def test_an_unknown_key_is_shown_and_stored_for_ssh_too(lab, known, hashed):
    known.write_text("damaged\n@odd a b\n# no last newline")
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", lab.folder / "host_key.pub"], text=True).split()[1]
    with lab.configured(f"HashKnownHosts {hashed}\n"):
        async with using(lab.ssh_config, prompter=(person := Answers(True))) as hosts:
            assert await hosts.reaches("n1", "n1")
            assert len(person.asked) == 1 and fingerprint in person.asked[0]
            assert not hosts.transport.needed_a_person
    assert ("127.0.1.1" in known.read_text()) == (hashed == "no")
    for kind in ("asyncssh", "ssh"):
        async with using(lab.ssh_config, kind) as hosts:
            assert await hosts.reaches("n1")


async def test_a_key_that_is_declined_is_not_stored(lab, known):
    async with using(lab.ssh_config, prompter=Answers(False)) as hosts:
        assert (await hosts.failure("n1")).cause == "unknown host key"
    assert not known.exists()


async def test_a_key_that_cannot_be_stored_needed_a_person(lab):
    with lab.configured("UserKnownHostsFile /dev/null\n"):
        async with using(lab.ssh_config, prompter=Answers(True)) as hosts:
            assert await hosts.reaches("n1") and await hosts.reaches("n1")
            assert hosts.transport.needed_a_person


@pytest.mark.parametrize(
    ("policy", "unknown_passes", "changed_passes"),
    [("yes", False, False), ("accept-new", True, False), ("no", True, True), ("ask\nBatchMode yes", False, False)],
)
async def test_strict_host_key_checking(lab, known, policy, unknown_passes, changed_passes):
    with lab.configured(f"StrictHostKeyChecking {policy}\n"):
        async with using(lab.ssh_config, prompter=Answers()) as hosts:
            for name, passes in (("n1", unknown_passes), ("changed", changed_passes)):
                assert await (hosts.reaches(name) if passes else hosts.failure(name))
    assert known.exists() == unknown_passes


async def test_a_changed_key_is_never_offered_for_acceptance(lab):
    async with using(lab.ssh_config, prompter=Answers()) as hosts:
        assert f"ssh-keygen -R changed -f {lab.known_hosts}" in (await hosts.failure("changed")).detail


async def test_a_revoked_key_is_refused_whatever_the_policy(lab, known):
    known.write_text(f"@revoked * {lab.host_key}\n")
    with lab.configured("StrictHostKeyChecking no\n"):
        async with using(lab.ssh_config) as hosts:
            assert "revoked" in (await hosts.failure("n1")).detail


@needs_sshd
async def test_a_certificate_or_another_type_of_key(tmp_path):
    authority, key = asyncssh.generate_private_key("ssh-ed25519"), asyncssh.generate_private_key("ecdsa-sha2-nistp256")
    (tmp_path / "key").touch(0o600)
    key.write_private_key(tmp_path / "key")
    authority.generate_host_certificate(key, "lab", principals=["127.0.1.1"]).write_certificate(tmp_path / "cert")
    options = [f"HostKey {tmp_path}/key", f"HostCertificate {tmp_path}/cert"]
    with Lab(tmp_path / "lab", hosts=2, sshd_options=options) as lab:
        async with using(lab.ssh_config) as hosts:
            lab.known_hosts.write_bytes(b"@cert-authority * " + authority.export_public_key())
            assert await hosts.reaches("n1")
            assert "principal" in (await hosts.failure("n2")).detail.lower()
            lab.known_hosts.write_bytes(b"127.0.1.2 " + key.export_public_key())
            assert await hosts.reaches("n2")
