"""The lab's server where there is no sshd: asyncssh_server.py FOLDER PORT ADDRESS..."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import PIPE

import asyncssh


class Server(asyncssh.SSHServer):
    def connection_made(self, connection):
        self.connection = connection

    def auth_completed(self):
        print("Accepted publickey for", self.connection.get_extra_info("username"), flush=True)

    def connection_requested(self, host, port, origin_host, origin_port):
        return host.startswith("127.")


async def copy(reader, writer):
    with contextlib.suppress(OSError, asyncssh.Error):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()


async def serve(session):
    ends = (*session.get_extra_info("peername")[:2], *session.get_extra_info("sockname")[:2])
    env = {"SSH_ORIGINAL_COMMAND": session.command or "", "SSH_CONNECTION": " ".join(map(str, ends))}
    env["USER"] = session.get_extra_info("username")
    child = await asyncio.create_subprocess_exec(
        os.path.join(sys.argv[1], "login"), stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, start_new_session=True
    )
    feeding = asyncio.create_task(copy(session.stdin, child.stdin))
    feeding.add_done_callback(lambda _: child.stdin.close())
    await asyncio.gather(copy(child.stdout, session.stdout), copy(child.stderr, session.stderr))
    child._transport.get_pipe_transport(1).close()  # As sshd does when the client has gone.
    session.exit(await child.wait() & 0xFF)


async def main(folder, port, *addresses):
    await asyncssh.listen(
        list(addresses),
        int(port),
        server_factory=Server,
        server_host_keys=[os.path.join(folder, "host_key")],
        authorized_client_keys=os.path.join(folder, "authorized_keys"),
        process_factory=serve,
        encoding=None,
        line_editor=False,
    )
    for address in addresses:
        print("Server listening on", address, flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
