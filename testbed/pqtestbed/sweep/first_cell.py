"""Brings up an experiment's first cell for other programs to use."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Sequence

from pqtestbed.errors import InputError
from pqtestbed.model import NS_PER_S, SERVER_NAME, Cell, Experiment
from pqtestbed.netns import Network, choose_backend
from pqtestbed.server import Nginx, Site
from pqtestbed.server.names import tls_name
from pqtestbed.sweep.job import RequestedBackend
from pqtestbed.sweep.workshop import Workshop, fits_tls

_PORT = 4433


def run_command(experiment: Experiment, command: Sequence[str], requested: RequestedBackend) -> int:
    """Run `command` in the client namespace, and give its exit status as a shell would."""
    cell = experiment.cells[0]
    if cell.target:
        raise InputError(
            f"{experiment.name}: `exec` brings up an emulated link, and this experiment has a target"
        )
    backend, why = choose_backend(requested, [cell.link])
    print(f"back end: {backend} ({why})", file=sys.stderr)
    # The server takes every key exchange of the experiment, unless it has to refuse the first share.
    others = {other.suite.kex for other in experiment.cells} - {cell.suite.first_share}
    seed = secrets.randbits(31) if experiment.seed is None else experiment.seed
    with Workshop(experiment.cells, experiment.providers) as workshop:
        site = Site(
            cell.suite, workshop.credentials(cell.suite), _PORT, tuple(sorted(filter(fits_tls, others)))
        )
        with (
            Network(workshop.toolchain, [(cell.link, cell.tcp)], backend, seed % 2**31) as network,
            Nginx(
                workshop.toolchain,
                [site],
                workshop.new_folder(),
                page_sizes={other.workload.size_bytes for other in experiment.cells},
                providers=experiment.providers,
                wrap=network.server.wrap,
                idle_timeout_s=cell.timeout_ns / NS_PER_S,
            ),
        ):
            environment = _environment(workshop, cell, network.lanes[0].server_address)
            return _wait_for(network.client.wrap(command), environment)


def _environment(workshop: Workshop, cell: Cell, host: str) -> dict[str, str]:
    """The user's own environment, less what would steer OpenSSL, and with ours on top."""
    options = workshop.suite_options(cell.suite)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OPENSSL_", "LD_"))}
    ours = {
        "PATH": f"{workshop.toolchain.prefix / 'bin'}:{os.environ.get('PATH', os.defpath)}",
        "PQTESTBED_HOST": host,
        "PQTESTBED_PORT": _PORT,
        "PQTESTBED_CA": options.ca_file,
        "PQTESTBED_SERVER_NAME": SERVER_NAME,
        "PQTESTBED_TIMEOUT_NS": cell.timeout_ns,
        "PQTESTBED_GROUP": tls_name(cell.suite.kex),
        "PQTESTBED_SIG": cell.suite.chain[-1],
        "PQTESTBED_SIGALGS": options.sigalgs,
        "PQTESTBED_CIPHER": options.cipher,
        "PQTESTBED_CLIENT_CHAIN": options.client_chain_file,
        "PQTESTBED_CLIENT_KEY": options.client_key_file,
        "PQTESTBED_CLIENT_SIGALGS": options.client_sigalgs,
    }
    environment = kept | workshop.client_environment(builtin=False)
    return environment | {name: str(value) for name, value in ours.items() if value}


def _wait_for(argv: Sequence[str], environment: dict[str, str]) -> int:
    child = subprocess.Popen(argv, env=environment)
    # Ctrl-C is the command's to handle: it may be a shell.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = child.wait()
    finally:
        signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status
