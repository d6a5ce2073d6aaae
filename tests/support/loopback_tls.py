"""The sweep's own nginx and s_timer, joined over loopback."""

import contextlib
import select
import time

from pqtestbed.clients.base import Attempt
from pqtestbed.model import NS_PER_S
from pqtestbed.protocols.tls import TlsProtocol
from pqtestbed.protocols.workspace import Workspace
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.system.process import Place
from support.loopback import LOOPBACK, free_ports

TIMEOUT_NS = 300 * NS_PER_S


def attempt_once(client, request, page_bytes=None, timeout_ns=TIMEOUT_NS):
    client.start(Attempt(0, time.monotonic_ns(), LOOPBACK, request, timeout_ns, page_bytes))
    client.flush()
    while not (samples := client.read()):
        select.select([client], [], [])
    return samples[0]


@contextlib.contextmanager
def loopback_tls(toolchain, suites, *, cpus=None):
    """Gives a function that makes one attempt with a suite."""
    tls, place = TlsProtocol(), Place(cpus=cpus)
    with Workspace(toolchain) as workspace:
        ports = enumerate(suites, free_ports(len(suites)))
        sites = [Site(suite, workspace.credentials(suite), port) for port, suite in ports]
        requests = {site.suite: tls.requests(site.suite, site.endpoint).timed for site in sites}
        with (
            tls.server(workspace, sites, ServerOptions([1], address=LOOPBACK, place=place)),
            tls.client(workspace, place) as client,
        ):
            for request in requests.values():
                client.define(request.settings)

            yield lambda suite, page_bytes=None: attempt_once(client, requests[suite], page_bytes)
