"""Sending one notice to one place. These wait, so they belong in a thread. A URL is a secret, and no error has it."""

import logging
import os
import subprocess

from rankwatch.job.job import Job
from rankwatch.job.notify_urls import is_web_hook

_WAIT_S = 30
_WORTH_REPEATING = (408, 425, 429)


class Undelivered(Exception):
    def __init__(self, problem: str, is_final: bool = False) -> None:
        super().__init__(problem)
        self.is_final = is_final


def run_command(job: Job, document: str) -> None:
    try:
        done = subprocess.run(
            job.notify or [],
            input=f"{document}\n".encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=job.origin if os.path.isdir(job.origin) else None,
            timeout=_WAIT_S,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Undelivered(str(error), is_final=True) from None
    if done.returncode:
        raise Undelivered(f"it exited with code {done.returncode}", is_final=True)


def send(url: str, document: str, text: str) -> None:
    for name in ("apprise", "urllib3"):  # They would write the URL into the debug log.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    if is_web_hook(url):
        _post(url, document)
        return
    import apprise

    if not apprise.Apprise(url).notify(text, title="rankwatch", body_format=apprise.NotifyFormat.TEXT):
        raise Undelivered("the service did not take it")


def _post(url: str, document: str) -> None:
    import requests

    try:
        # After a redirect the notice would be a GET with no body, which looks like a success.
        headers = {"Content-Type": "application/json"}
        reply = requests.post(url, document.encode(), headers=headers, timeout=_WAIT_S, allow_redirects=False)
    except requests.exceptions.SSLError:
        raise Undelivered("its certificate was not accepted") from None
    except requests.RequestException as error:
        raise Undelivered("no answer" if isinstance(error, requests.Timeout) else "it cannot be reached") from None
    if reply.status_code >= 300:
        is_final = reply.status_code < 500 and reply.status_code not in _WORTH_REPEATING
        raise Undelivered(f"HTTP status {reply.status_code}", is_final)
