"""Fixtures and skip rules that every test shares."""

import os
import subprocess

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def toolchain():
    from pqtestbed import toolchain

    return toolchain.ensure()


def pytest_collection_modifyitems(items):
    """Files that time packets go last: by then all is built, and no test beside them keeps a core busy."""
    timed = {item.path for item in items if item.get_closest_marker("namespaces")}
    items.sort(key=lambda item: item.path in timed)


def pytest_runtest_setup(item):
    if item.get_closest_marker("namespaces") and not _can_make_namespaces():
        reason = "missing privilege: needs root or user namespaces"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)


def _can_make_namespaces():
    flags = ["--net"] if os.geteuid() == 0 else ["--user", "--map-root-user", "--net"]
    return subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode == 0
