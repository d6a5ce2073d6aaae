"""A user's provider for tests. Its KEMs have no security, and `faultykem` gets the secret wrong."""

import subprocess
from pathlib import Path


def build_toy_provider(toolchain, directory):
    module = directory / "toy.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{toolchain.openssl_prefix}/include"]
    subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-o", module], check=True)
    return str(module)
