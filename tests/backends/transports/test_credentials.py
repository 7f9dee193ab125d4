"""Keys, agents, certificates and passwords, against OpenSSH."""

import asyncio
import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.backends.transports.helpers import Answers, needs_sshd, using
from tests.lab import Lab, mounts, until
from tests.lab.lab import USER

pytestmark = needs_sshd


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *arguments], check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A lab that takes the keys `locked` and `old`, and what `ca` has signed. It does not take `spare`."""
    folder = tmp_path_factory.mktemp("site")
    for name, passphrase in (("ca", ""), ("signed", ""), ("locked", "sesame"), ("spare", "sesame")):
        keygen("-t", "ed25519", "-a", "1", "-N", passphrase, "-f", folder / name)
    keygen("-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "sesame", "-f", folder / "old")
    keygen("-s", folder / "ca", "-I", "test", "-n", USER, folder / "signed.pub")
    with Lab(folder, hosts=3, sshd_options=[f"TrustedUserCAKeys {folder}/ca.pub"]) as lab:
        lab.authorized_keys.write_text("".join((folder / f"{name}.pub").read_text() for name in ("locked", "old")))
        (folder / "old.pub").unlink()
        yield lab


@contextlib.contextmanager
def agent(*keys):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        socket = Path(short, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
            try:
                until(socket.exists)
                subprocess.run([shutil.which("ssh-add"), "-q", *keys], env={"SSH_AUTH_SOCK": socket}, check=True)
                yield socket
            finally:
                process.terminate()


@pytest.mark.parametrize("key", ["locked", "old"])
async def test_a_passphrase_is_asked_once_and_only_for_a_key_that_serves(site, key):
    with site.configured(f"IdentityFile {site.folder}/spare\nIdentityFile {site.folder}/{key}\n"):
        async with using(site.ssh_config) as hosts:
            assert f"{key} needs its passphrase" in (await hosts.failure("n1")).detail
        async with using(site.ssh_config, prompter=(person := Answers("wrong", "sesame"))) as hosts:
            assert await hosts.reaches("n1", "n2", "n3")
            assert hosts.transport.needed_a_person
    assert [prompt.endswith(f"/{key}: ") for prompt in person.asked] == [True, True]


async def test_a_person_may_take_longer_than_the_time_out(site):
    with site.configured(f"IdentityFile {site.folder}/locked\nConnectTimeout 2\n"):
        async with using(site.ssh_config, prompter=Answers("sesame", delay=2.2)) as hosts:
            assert await hosts.reaches("n1", "n2")


async def test_a_certificate_beside_its_key(site):
    with site.configured(f"IdentityFile {site.folder}/signed\n"):
        async with using(site.ssh_config) as hosts:
            assert await hosts.reaches("n1")
            assert not hosts.transport.needed_a_person


async def test_an_agent(site, monkeypatch, tmp_path):
    public = shutil.copy(site.folder / "signed.pub", tmp_path)
    config = f"IdentityAgent SSH_AUTH_SOCK\nHost n1\nIdentitiesOnly no\nHost n2\nIdentityFile {public}\n"
    with site.configured(config):
        async with using(site.ssh_config) as hosts:
            with agent(site.folder / "signed") as socket:
                monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
                assert await hosts.reaches("n1", "n2")
                assert (await hosts.failure("n3")).cause == "login refused"  # IdentitiesOnly
            assert (await hosts.failure("n1")).cause == "login refused"


@pytest.fixture(scope="module", params=["PasswordAuthentication", "KbdInteractiveAuthentication"])
def guarded(request, tmp_path_factory):
    """A lab that wants the password `sesame`. Only its own servers see the files that say so."""
    if not (mounts.can_unshare("--mount") and shutil.which("openssl") and Path("/etc/pam.d/sshd").exists()):
        pytest.skip("a private password file needs root, PAM and openssl")
    folder = tmp_path_factory.mktemp("guarded")
    hashed = subprocess.check_output(["openssl", "passwd", "-6", "sesame"], text=True).strip()
    (folder / "shadow").write_text(f"{USER}:{hashed}:19000::::::\n")
    (folder / "pam").write_text(
        "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n"
    )
    options = [f"{request.param} yes", "UsePAM yes", "PermitRootLogin yes", "PubkeyAuthentication no"]
    replaced = {"/etc/shadow": folder / "shadow", "/etc/pam.d/sshd": folder / "pam"}
    with Lab(folder, hosts=3, sshd_options=options, replaced=replaced) as lab:
        yield lab


async def test_a_password_that_worked_serves_the_other_hosts(guarded):
    async with using(guarded.ssh_config, prompter=(person := Answers("wrong", "sesame"))) as hosts:
        assert await hosts.reaches("n1", "n2", "n3") and await hosts.reaches("n1")
        assert hosts.transport.needed_a_person
    assert [prompt.split()[0] for prompt in person.asked] == ["Password", "Refused."]


async def test_a_jump_hosts_password_is_not_passed_on(guarded):
    with guarded.configured("Host n2 n3\nProxyJump n1\n"):
        async with using(guarded.ssh_config, prompter=(person := Answers("sesame", "sesame"))) as hosts:
            assert await hosts.reaches("n2", "n3")
    assert len(person.asked) == 2 and "@n1" in person.asked[0]


async def test_refusals(guarded):
    for person, complaint in ((None, "no password"), (Answers(None), "no password"), (Answers(*"abc"), "not accepted")):
        names = ["n1"] if complaint == "not accepted" else ["n1", "n2", "n3"]
        async with using(guarded.ssh_config, prompter=person) as hosts:
            for failure in await asyncio.gather(*map(hosts.failure, names)):
                assert failure.cause == "login refused" and complaint in failure.detail


@pytest.mark.parametrize(
    ("option", "named"),
    [("HostbasedAuthentication", "Hostbased"), ("GSSAPIAuthentication", "GSSAPI"), ("GSSAPIKeyExchange", "GSSAPI")],
)
async def test_a_method_that_needs_the_systems_ssh_is_named(lab, option, named):
    async with using(lab.ssh_config) as hosts:
        assert "If you log in by" not in (await hosts.failure("refused")).detail
    with lab.configured(f"{option} yes\nGSSAPIDelegateCredentials yes\n"):
        async with using(lab.ssh_config) as hosts:
            assert await hosts.reaches("n1")
            detail = (await hosts.failure("refused")).detail
    assert f"If you log in by {named}" in detail and detail.endswith("use `--transport ssh`.")


async def test_no_password_goes_to_a_host_whose_key_has_changed(guarded):
    with guarded.configured("StrictHostKeyChecking no\n"):
        async with using(guarded.ssh_config, prompter=Answers()) as hosts:
            assert (await hosts.failure("changed")).cause == "login refused"
