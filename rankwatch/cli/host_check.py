"""`rankwatch hosts check`."""

import argparse
import asyncio

from rankwatch import text
from rankwatch.api.hosts import Connections, HostCheck, Report, check, compare
from rankwatch.cli import output
from rankwatch.cli.prompter import prompter_for
from rankwatch.job.job import Job
from rankwatch.typed_json import Document, to_json

_WORDS = {"good": "ok", "warn": "look", "bad": "FAIL"}
_WIDEST_HOSTS = 32


def check_hosts(args: argparse.Namespace, job: Job) -> int:
    checks = asyncio.run(_check(args, job))
    report = compare(checks, job)
    if args.json:
        output.print_json({"hosts": [_document(found, job) for found in checks], **to_json(report)})
    else:
        _show(report)
    return 1 if report.level == "bad" else 0


async def _check(args: argparse.Namespace, job: Job) -> list[HostCheck]:
    async with Connections(args.transport, prompter_for()) as connections:
        output.say(f"Checking {text.plural(len(job.hosts), 'host')}; each has {connections.timeout_s} s.")
        return await check(connections, job)


def _document(found: HostCheck, job: Job) -> Document:
    facts = to_json(found)
    seen = {key: facts[key] for key in ("folder", "python", "interactive_python", "reaches", "vitals")}
    return {**facts["host"], "ok": found.error(job) is None, "error": found.error(job), **seen}


def _show(report: Report) -> None:
    width = min(_WIDEST_HOSTS, max(len(finding.hosts) for finding in report.findings))
    above = None
    for finding in report.findings:
        topic, above = "" if finding.topic == above else finding.topic, finding.topic
        output.show(f"{topic:12}{_WORDS[finding.level]:6}{finding.hosts:{width}}  {text.printable(finding.text)}")
    output.show()
    for line in (report.summary, *report.advice):
        output.show(text.printable(line))
