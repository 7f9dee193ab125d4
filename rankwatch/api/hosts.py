"""Looking at hosts, with no run in mind. Each function takes open connections, which several may share.

async with Connections(transport, prompter) as connections:
    report = compare(await check(connections, job), job)
"""

from rankwatch.backends.protocol.gpus import Gpu as Gpu
from rankwatch.execution.survey.check import HostCheck as HostCheck
from rankwatch.execution.survey.check import check as check
from rankwatch.execution.survey.connections import Connections as Connections
from rankwatch.execution.survey.findings import Finding as Finding
from rankwatch.execution.survey.findings import Report as Report
from rankwatch.execution.survey.findings import compare as compare
from rankwatch.execution.survey.rounds import Failure as Failure
from rankwatch.execution.survey.rounds import Rounds as Rounds
from rankwatch.execution.survey.vitals import Vitals as Vitals
from rankwatch.execution.survey.vitals import watch_vitals as watch_vitals
