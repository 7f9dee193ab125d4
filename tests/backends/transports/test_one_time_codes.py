"""A second factor. asyncssh's server stands in for a site's PAM module."""

import asyncssh

from tests.backends.transports.helpers import Answers, using


class Site(asyncssh.SSHServer):
    def kbdint_auth_supported(self):
        return True

    def get_kbdint_challenge(self, username, lang, submethods):
        return "Site\x1b[2J", "Open your app.", "", [("Password: ", False), ("One-time password: ", True)]

    def validate_kbdint_response(self, username, responses):
        return responses[0] == "sesame" and responses[1].isdigit()


def greet(process):
    process.stdout.write("in\n")
    process.exit(0)


async def test_a_code_is_asked_for_each_login(lab):
    keys = [lab.folder / "host_key"]
    async with asyncssh.listen(
        "127.0.1.1", 0, server_factory=Site, server_host_keys=keys, process_factory=greet
    ) as site:
        with lab.configured(f"Host n1\nPort {site.get_port()}\nUser al\n"):
            async with using(lab.ssh_config, prompter=(person := Answers("sesame", "1", "2"))) as hosts:
                assert await hosts.reaches("n1", "n1")
    assert person.asked == ["Password for al@n1: ", *2 * ["(al@n1) Site Open your app. One-time password: "]]
