"""nginx starts or says why not, and never outlives its owner."""

import contextlib
import os
import resource
import select
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.loopback import LOOPBACK, eventually, free_ports, is_running

from pqtestbed import certificates
from pqtestbed.errors import HostError
from pqtestbed.model import Suite
from pqtestbed.servers.base import ServerOptions, Site, SiteError
from pqtestbed.servers.nginx import Nginx
from pqtestbed.system.process import Place

PLAIN = Suite(kex="X25519")
OWNER = """
import sys, time
from pathlib import Path
from pqtestbed import model, certificates, toolchain
from pqtestbed.servers.base import ServerOptions, Site
from pqtestbed.servers.nginx import Nginx
tools, directory, suite = toolchain.ensure(), Path(sys.argv[1]), model.Suite()
site = Site(suite, certificates.issue_credentials(tools, suite, directory), int(sys.argv[2]))
with Nginx(tools, [site], directory, ServerOptions(workers=2, address="127.0.0.1")) as nginx:
    print(*nginx.pids, flush=True)
    time.sleep(600)
"""


def recorder_with(**environment):
    return SimpleNamespace(environment=environment, is_loaded_in=lambda pid: False)


def test_no_worker_survives_kill_9(toolchain, tmp_path):
    argv = [sys.executable, "-c", OWNER, tmp_path, str(free_ports(1))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as owner:
        pids = [int(pid) for pid in owner.stdout.readline().split()]
        running = [is_running(pid) for pid in pids]
        children = [Path(f"/proc/{pid}/task/{pid}/children") for pid in pids]
        grandchildren = [file.read_text() for file in children if file.exists()]
        owner.kill()
    assert running == [True, True]
    assert not any(grandchildren)
    assert eventually(lambda: not any(map(is_running, pids)))


def test_it_outlives_the_thread_that_started_it(serve, connect):
    started = []
    thread = threading.Thread(target=lambda: started.extend(serve(PLAIN)))
    thread.start()
    thread.join()
    assert connect(started[1]).got_page


def test_leaving_frees_processes_and_descriptors(toolchain, issue, tmp_path):
    site = Site(PLAIN, issue(PLAIN), free_ports(1))
    descriptors = set(Path("/proc/self/fd").iterdir())
    for _ in range(3):
        with Nginx(toolchain, [site], tmp_path, ServerOptions(workers=2, address=LOOPBACK)) as nginx:
            pids = nginx.pids
        assert not any(map(is_running, pids))
    assert set(Path("/proc/self/fd").iterdir()) <= descriptors


def test_workers_get_their_limits_cpus_and_environment(serve):
    cpu = max(os.sched_getaffinity(0))
    nginx, _ = serve(PLAIN, place=Place(cpus=[cpu]), recorder=recorder_with(EXTRA="a $b"))
    (pid,) = nginx.pids
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (hard, hard)
    assert os.sched_getaffinity(pid) == {cpu}
    assert os.getsid(pid) == pid
    assert b"EXTRA=a $b\0" in Path(f"/proc/{pid}/environ").read_bytes()


def test_it_counts_cpu_time_and_keeps_a_quiet_log(serve, connect):
    nginx, site = serve(PLAIN)
    before = nginx.cpu_seconds()
    assert connect(site).got_page
    assert eventually(lambda: nginx.cpu_seconds() > before)
    assert nginx.errors() == []


def test_abandoned_handshakes_stay_out_of_the_log(serve, connect):
    nginx, site = serve(PLAIN)
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="x").do_handshake()
    hello = outgoing.read()
    for _ in range(200):
        with socket.create_connection((LOOPBACK, site.port)) as client:
            client.sendall(hello)
    assert connect(site).got_page
    assert nginx.errors() == []


def test_it_holds_more_silent_clients_than_nginx_would_by_default(serve, connect):
    _, site = serve(PLAIN)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((LOOPBACK, site.port))) for _ in range(800)]
        assert connect(site).got_page
        assert select.select(clients, [], [], 0)[0] == []


@pytest.mark.exhaustive
def test_a_silent_client_is_dropped_only_after_its_own_timeout(serve):
    _, site = serve(PLAIN, idle_timeout_s=0.5)
    started = time.monotonic()
    with socket.create_connection((LOOPBACK, site.port), timeout=50) as client:
        assert client.recv(1) == b""
    assert time.monotonic() - started > 5.5


def test_a_dead_worker_is_reported(serve):
    nginx, _ = serve(PLAIN)
    nginx.raise_if_broken()
    os.kill(nginx.pids[0], signal.SIGKILL)
    os.waitid(os.P_PID, nginx.pids[0], os.WEXITED | os.WNOWAIT)
    with pytest.raises(HostError, match="nginx was ended by signal 9"):
        nginx.raise_if_broken()


def test_the_site_that_stops_the_start_is_named(serve):
    unknown = Suite(kex="nosuchgroup")
    with pytest.raises(SiteError, match=r"cannot serve nosuchgroup\+ecdsa-p256: .*nosuchgroup") as raised:
        serve(PLAIN, unknown, replace(PLAIN, resume=True))
    assert raised.value.site.suite == unknown


def test_a_port_in_use_is_the_hosts_fault(toolchain, issue, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        site = Site(PLAIN, issue(PLAIN), taken.getsockname()[1])
        nginx = Nginx(toolchain, [site], tmp_path, ServerOptions(address=LOOPBACK))
        with pytest.raises(HostError, match="Address already in use"), nginx:
            pass


def test_a_provider_that_does_not_load_is_reported(serve, tmp_path):
    (tmp_path / "rubbish.so").write_text("not a library")
    with pytest.raises(HostError, match=r"could not load the provider .*rubbish\.so"):
        serve(PLAIN, providers=[str(tmp_path / "rubbish.so")])


def test_an_nginx_that_ignores_our_configuration_is_caught(serve):
    with pytest.raises(HostError, match="did not load the provider"):
        serve(PLAIN, recorder=recorder_with(OPENSSL_CONF=os.devnull))


def test_odd_characters_in_paths_stay_text(toolchain, connect, tmp_path, toy_provider):
    directory = tmp_path / "a b$HOME ${x} \"q\" 'r' `s` #;{}\\n\n\\ é=%s"
    directory.mkdir()
    module = shutil.copy(toy_provider, directory)
    credentials = certificates.issue_credentials(toolchain, PLAIN, directory / "keys", [module])
    site = Site(replace(PLAIN, name="x;\n}"), credentials, free_ports(1))
    with Nginx(toolchain, [site], directory, ServerOptions([5], address=LOOPBACK), [module]):
        assert connect(site, page="5").got_page


@pytest.mark.namespaces
def test_it_serves_as_root_of_a_user_namespace(serve, connect):
    if subprocess.run(["unshare", "--user", "--map-root-user", "true"], capture_output=True).returncode:
        pytest.skip("missing privilege: user namespaces")
    namespace = SimpleNamespace(wrap=lambda argv: ["unshare", "--user", "--map-root-user", *argv])
    _, site = serve(PLAIN, page_sizes=[5], place=Place(namespace))
    assert connect(site, page="5").got_page
