"""The command line in a real pseudo-terminal, with the time at which each of its writes arrived."""

import contextlib
import fcntl
import os
import re
import select
import struct
import termios
import threading
import time

import psutil

_ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")


class Terminal:
    def __init__(self, rankwatch, *words, size=(160, 50)):
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.received = bytearray()
        self.writes = []  # when, and the text without its colours and cursor moves
        self.began = self._pressed = time.time()
        self.popen = rankwatch.start(
            *words,
            env={"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "COLUMNS": str(size[0]), "LINES": str(size[1])},
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.process = psutil.Process(self.popen.pid)
        os.close(theirs)
        self._is_open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        unfinished = b""  # A read may end inside a control sequence or a letter.
        with contextlib.suppress(OSError):  # which is how the end of its output shows
            while self._is_open:
                if select.select([self._ours], [], [], 0.1)[0]:
                    data = os.read(self._ours, 1 << 20)
                    self.received += data
                    data = unfinished + data
                    cut = re.search(rb"(\x1b(\[[0-?]*)?|[\xc0-\xff][\x80-\xbf]?)?\Z", data[-40:])
                    unfinished, data = cut[0], data[: len(data) - len(cut[0])]
                    self.writes.append((time.time(), _ESCAPE.sub(b"", data).decode(errors="replace")))

    def shows(self, pattern, timeout=120):
        """When the pattern was first drawn since the last key."""
        looked, recent, deadline = 0, "", time.time() + timeout
        while True:
            is_over = time.time() > deadline or not self._reader.is_alive()
            for at, text in self.writes[looked : (looked := len(self.writes))]:
                if at >= self._pressed and re.search(pattern, recent := recent[-500:] + text):
                    return at
            assert not is_over, f"never saw {pattern!r} in: {''.join(text for _, text in self.writes)[-3000:]}"
            time.sleep(0.01)

    def sees(self, words):
        return self.shows(re.escape(words))

    def press(self, keys):
        self._pressed = time.time()
        os.write(self._ours, keys.encode())

    def answer_s(self, keys, pattern):
        """Press keys. Returns how long it took to draw the pattern."""
        self.press(keys)
        return self.shows(pattern) - self._pressed

    def exit_status(self):
        self.popen.wait(60)
        self._reader.join(60)
        self.hang_up()
        return self.popen.returncode

    def hang_up(self):
        """As closing the window does."""
        if self._is_open:
            self._is_open = False
            self._reader.join()
            os.close(self._ours)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()
        self.hang_up()
