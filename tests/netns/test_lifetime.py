"""Nothing outlives a network, whoever runs it and however it ends."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.loopback import eventually, is_running
from support.traffic import MS, connected, listening, network, transfer_ms
from support.unprivileged import AS_ORDINARY_USER, need_user_namespaces

from pqtestbed.errors import HostError
from pqtestbed.model import Link, Tcp

pytestmark = pytest.mark.namespaces

FAST = Link(rtt_ns=2 * MS)

# Leaves a daemon in each namespace, reports, and ends as its first line of input says.
OWNER = """
import json, os, select, subprocess, sys
from pqtestbed import toolchain
from pqtestbed.model import Link, Tcp
from pqtestbed.netns import Network
from pqtestbed.netns.checks.transport import check_tcp_stack

with Network(toolchain.ensure(), [(Link(), Tcp())], "userspace", 1) as net:
    daemon = ["setsid", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]
    pids = [int(subprocess.check_output(end.wrap(daemon))) for end in (net.client, net.server)]
    pids += map(int, open(f"/proc/self/task/{os.getpid()}/children").read().split())
    checks = [*net.check_rtt(), *net.check_losses([net.lanes], 0), check_tcp_stack(net.client, net.server)]
    print(json.dumps({"pids": pids, "checks": checks, "settings": net.settings()}), flush=True)
    # Python does not act on a signal that comes just before a blocking read until that read returns.
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        pass
    if input() == "error":
        raise RuntimeError
"""


def children():
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


def descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


@pytest.mark.parametrize("ending", ["success", "error", "Ctrl-C", "kill -9"])
@pytest.mark.parametrize("rootless", [False, True])
def test_no_process_or_interface_is_left(toolchain, ending, rootless):
    if rootless:
        need_user_namespaces()
    interfaces = socket.if_nameindex()
    command = [*(AS_ORDINARY_USER if rootless else []), sys.executable, "-c", OWNER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, process_group=0, preexec_fn=heed_interrupts) as owner:
        report = json.loads(owner.stdout.readline() or pytest.fail(owner.stderr.read()))
        assert len(report["pids"]) == 5 and all(map(is_running, report["pids"]))
        assert all(os.getpgid(pid) != owner.pid for pid in report["pids"])
        assert socket.if_nameindex() == interfaces
        if ending in ("success", "error"):
            print(ending, file=owner.stdin, flush=True)
        else:
            os.killpg(owner.pid, signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
        assert owner.wait(60) == {"success": 0, "error": 1, "Ctrl-C": -2, "kill -9": -9}[ending]
    # An anonymous namespace goes with its last process and descriptor.
    assert eventually(lambda: not any(map(is_running, report["pids"])), 30 if ending == "kill -9" else 1)
    assert all(check["passed"] for check in report["checks"])
    assert report["settings"]["rootless"] == (rootless or os.geteuid() != 0)


def heed_interrupts():
    """A shell starts background jobs with SIGINT ignored, and that is inherited."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.exhaustive)])
def test_set_ups_leak_nothing_even_when_they_fail(toolchain, count):
    before = descriptors(), children()
    for _ in range(count):
        with network(toolchain, FAST):
            pass
        with pytest.raises(HostError), network(toolchain, FAST, (Link(loss_unit="aggregate"), Tcp("absent"))):
            pass
        with pytest.raises(KeyboardInterrupt), network(toolchain, FAST):
            raise KeyboardInterrupt
    assert (descriptors(), children()) == before


def test_two_networks_do_not_touch(toolchain):
    with network(toolchain, FAST) as first:
        with network(toolchain, FAST) as second, listening(second) as listener:
            address = second.lanes[0].server_address, listener.getsockname()[1]
            client = first.client.open_socket(socket.AF_INET, socket.SOCK_STREAM)
            with client, pytest.raises(ConnectionRefusedError):
                client.connect(address)
            assert second.counters()[0].up.offered == 0
            bystander = subprocess.Popen(first.client.wrap(["sleep", "600"]))
        with connected(first, first.lanes[0]) as (client, server):
            transfer_ms(client, server, 1000)
        assert bystander.poll() is None
    assert bystander.wait(30) == -signal.SIGKILL


def test_a_network_outlives_the_thread_that_made_it(toolchain):
    with contextlib.ExitStack() as stack:
        made = []

        def make():
            net = stack.enter_context(network(toolchain, FAST))
            child = subprocess.Popen(net.client.wrap(["cat"]), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            made.extend([net, stack.enter_context(child)])
            child.stdin.write(b"started\n")
            child.stdin.flush()
            child.stdout.readline()

        thread = threading.Thread(target=make)
        thread.start()
        thread.join()
        net, child = made
        assert net.check_rtt()[0]["passed"]
        assert child.communicate(b"alive")[0] == b"alive"


def test_a_network_works_inside_an_event_loop(toolchain):
    async def cell():
        with network(toolchain, FAST) as net:
            return net.check_rtt()[0]["passed"]

    assert asyncio.run(cell())


def test_wrap_keeps_the_pid_and_refuses_a_closed_network(toolchain):
    with network(toolchain, FAST) as net:
        command = net.server.wrap(["sh", "-c", "echo $$; readlink /proc/self/ns/net"])
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            assert child.stdout.read().split() == [str(child.pid), f"net:[{net.server.inode}]"]
        absent = subprocess.run(net.client.wrap(["no such program"]), capture_output=True, text=True)
        assert absent.returncode == 127 and absent.stderr.startswith("no such program: ")
    late = subprocess.run(command, capture_output=True, text=True)
    assert (late.returncode, late.stdout) == (125, "") and "closed" in late.stderr


def test_a_killed_holder_is_noticed_and_still_nothing_is_left(toolchain):
    with network(toolchain, FAST) as net:
        child = subprocess.Popen(
            net.client.wrap(["sh", "-c", "echo; exec sleep 600"]), stdout=subprocess.PIPE
        )
        with child.stdout:
            child.stdout.readline()
        net._namespaces._holder.kill()
        net._namespaces._holder.wait()
        with pytest.raises(HostError, match="holds the network"):
            net.raise_if_broken()
    assert child.wait(30) == -signal.SIGKILL
