"""What a client needs to measure `pqtestbed serve`: each suite's port and root, and no server key."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pqtestbed.certificates.credentials import Credentials
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.model import Stack, Suite, content_id
from pqtestbed.model.transports import DEFAULT_PROTOCOL
from pqtestbed.servers.base import Endpoint
from pqtestbed.system.outputs import File, Outputs
from pqtestbed.system.textfile import read_text

_FORMAT = 1
_INDEX = "bundle.json"
_INDEX_BYTES = 32 * 1024 * 1024
_REMEDY = "run `pqtestbed serve` with this experiment, and copy its bundle here"


class Service(NamedTuple):
    """What has a port of its own."""

    suite: Suite
    stack: Stack = Stack()

    @property
    def id(self) -> str:
        if self.stack.protocol == DEFAULT_PROTOCOL:
            return content_id(self.suite)
        served = content_id(self.suite, self.stack.quic)
        return f"{served}-stock" if self.stack.is_stock else served

    @property
    def label(self) -> str:
        if self.stack.protocol == DEFAULT_PROTOCOL:
            return self.suite.label
        label = f"{self.suite.label} over {self.stack.transport.label}"
        return f"{label} on stock nginx" if self.stack.is_stock else label


def write_bundle(
    directory: Path, served: Mapping[Service, tuple[int, Credentials | str]], page_sizes: Iterable[int]
) -> None:
    """Each has its port's distance from the first, and its credentials or why it is not served."""
    entries, files = {}, dict[str, File]()
    for service, (offset, outcome) in served.items():
        unsupported = outcome if isinstance(outcome, str) else None
        entries[service.id] = {"label": service.label, "port_offset": offset, "unsupported": unsupported}
        if isinstance(outcome, Credentials):
            ours = _endpoint(directory, service.suite, offset)
            for field in ("ca", "chain", "client_chain", "client_key"):
                if path := getattr(ours, field):
                    mode = 0o600 if field == "client_key" else 0o644
                    files[path.name] = File(getattr(outcome, field).read_bytes(), mode)
    index = {"format": _FORMAT, "page_sizes": sorted(page_sizes), "suites": entries}
    # Last, so that whoever finds the index finds all that it lists.
    Outputs(directory, "bundle").replace(files | {_INDEX: File(json.dumps(index, indent=2).encode() + b"\n")})


def read_bundle(
    directory: os.PathLike[str], service: Service, page_size: int | None = None, first_port: int = 0
) -> Endpoint:
    """A suite's port and files. Checks that the page is served."""
    path = Path(directory).absolute() / _INDEX
    try:
        text = read_text(path, _INDEX_BYTES)
    except InputError as error:
        raise InputError(f"{error}; {_REMEDY}") from None
    try:
        index = json.loads(text)
        if index["format"] != _FORMAT:
            raise InputError(f"{path}: this version reads format {_FORMAT}, not {index['format']}; {_REMEDY}")
        entry = index["suites"].get(service.id)
        if entry is None:
            raise InputError(f"{path}: the server has no suite {service.label} with these options; {_REMEDY}")
        if page_size is not None and page_size not in index["page_sizes"]:
            raise InputError(f"{path}: the server has no page of {page_size:,} bytes; {_REMEDY}")
        if entry["unsupported"]:
            raise UnsupportedError(f"the server could not serve it: {entry['unsupported']}")
        offset = int(entry["port_offset"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not the index of a bundle; {_REMEDY}") from error
    files = _endpoint(path.parent, service.suite, first_port + offset)
    for file in (files.ca, files.chain, files.client_chain, files.client_key):
        if file and not file.is_file():
            raise InputError(f"{file}: missing from the bundle; copy the whole folder")
    return files


def _endpoint(directory: Path, suite: Suite, port: int) -> Endpoint:
    parts = ["ca", "chain", "client-chain", "client-key"] if suite.client_chain else ["ca", "chain"]
    files = {part: directory / f"{content_id(suite)}-{part}.pem" for part in parts}
    return Endpoint(
        port,
        files["ca"],
        files["chain"],
        files.get("client-chain"),
        files.get("client-key"),
        suite.server_name,
    )
