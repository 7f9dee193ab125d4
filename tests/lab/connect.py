"""A ProxyCommand that joins its input and output to a TCP port: connect.py ADDRESS PORT"""

import contextlib
import os
import socket
import sys
import threading


def send(connection):
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 18):
            connection.sendall(data)
    os._exit(0)


def main(address, port):
    try:
        connection = socket.create_connection((address, int(port)))
    except OSError as error:
        sys.exit(f"{address}: {error.strerror}")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=send, args=[connection], daemon=True).start()
    with contextlib.suppress(OSError):
        while data := connection.recv(1 << 18):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
