"""Finding the bad machine, by loading the hosts and the links between them for some seconds.

participants = await gather_hosts(connections, job.hosts)
if not busy_warning(participants):
    report = await load_test(connections, participants, job)
"""

from rankwatch.execution.load_test.hosts import Participant as Participant
from rankwatch.execution.load_test.hosts import busy_warning as busy_warning
from rankwatch.execution.load_test.hosts import gather_hosts as gather_hosts
from rankwatch.execution.load_test.hosts import read_subnet as read_subnet
from rankwatch.execution.load_test.results import HostFigures as HostFigures
from rankwatch.execution.load_test.results import HostSuspect as HostSuspect
from rankwatch.execution.load_test.results import LinkFigures as LinkFigures
from rankwatch.execution.load_test.results import LoadReport as LoadReport
from rankwatch.execution.load_test.running import load_test as load_test
from rankwatch.execution.load_test.tables import Cell as Cell
from rankwatch.execution.load_test.tables import host_table as host_table
from rankwatch.execution.load_test.tables import link_measures as link_measures
from rankwatch.execution.load_test.tables import matrix as matrix
from rankwatch.execution.load_test.tables import summary as summary
