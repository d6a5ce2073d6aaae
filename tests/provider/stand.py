"""The sweep's own nginx and s_timer, joined over loopback."""

import contextlib
import select
import time

from loopback import LOOPBACK, free_ports

from pqtestbed.clients.timer import Request, Timer
from pqtestbed.model import NS_PER_S
from pqtestbed.server import Nginx, Site, issue_credentials, write_openssl_conf
from pqtestbed.sweep.workshop import suite_options

TIMEOUT_NS = 300 * NS_PER_S


@contextlib.contextmanager
def stand(toolchain, suites, directory, *, cpus=None):
    """Gives a function that makes one attempt with a suite."""
    directory.mkdir(exist_ok=True)
    first_port = free_ports(len(suites))
    sites = [
        Site(suite, issue_credentials(toolchain, suite, directory / "keys"), first_port + number)
        for number, suite in enumerate(suites)
    ]
    conf = write_openssl_conf(toolchain, directory / "client.cnf", builtin=True)
    client_environment = {**toolchain.environment(), "OPENSSL_CONF": str(conf)}
    with (
        Nginx(toolchain, sites, directory / "nginx", page_sizes=[1], address=LOOPBACK, cpus=cpus),
        Timer(toolchain, client_environment, cpus=cpus) as timer,
    ):
        for site in sites:
            timer.add_suite(suite_options(site.suite, site.credentials))

        def attempt(suite, page_bytes=None):
            number = suites.index(suite)
            request = Request("L", number, first_port + number, TIMEOUT_NS, page_bytes)
            timer.start(0, time.monotonic_ns(), LOOPBACK, request, report_close=False)
            timer.flush()
            while not (rows := timer.read()):
                select.select([timer], [], [])
            return rows[0]

        yield attempt
