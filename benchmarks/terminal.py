"""The app in a real pseudo-terminal, with the time at which each of its writes arrived."""

import contextlib
import fcntl
import os
import re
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
        self.writes = []  # when, and the text without its control sequences
        self.began = time.time()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": str(size[0]), "LINES": str(size[1])}
        self._popen = rankwatch.start(*words, env=env, **streams)
        self.process = psutil.Process(self._popen.pid)
        os.close(theirs)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._ours, 1 << 20):
                self.writes.append((time.time(), _ESCAPE.sub(b"", data).decode(errors="replace")))

    def shows(self, pattern, since=0, timeout=180):
        """When the pattern was first drawn after the time `since`."""
        looked, deadline = 0, time.time() + timeout
        while time.time() < deadline:
            for index in range(looked, looked := len(self.writes)):
                at = self.writes[index][0]
                recent = "".join(text for when, text in self.writes[max(0, index - 1) : index + 1] if when >= since)
                if at >= since and re.search(pattern, recent):
                    return at
            time.sleep(0.01)
        raise TimeoutError(f"{pattern} was never drawn. The last: {''.join(text for _, text in self.writes)[-2000:]}")

    def answer_s(self, keys, pattern):
        """Press keys. Returns how long it took to draw the pattern."""
        pressed = time.time()
        os.write(self._ours, keys.encode())
        return self.shows(pattern, pressed) - pressed

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._popen.kill()
        self._popen.wait()
        os.close(self._ours)
