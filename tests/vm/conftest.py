import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def precompile(tmp_path_factory):
    """Runs Python on the host, and gives the guest the environment to reuse the bytecode.

    An installation may have none, and compiling under emulation takes minutes.
    """
    variables = {
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("bytecode")),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def run(*arguments):
        environment = {**os.environ, **variables, "PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run([sys.executable, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)
        return variables

    return run
