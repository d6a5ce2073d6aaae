"""Brings a run of format 1 to today's. Nothing else asks how old a run is.

Two releases wrote format 1. The first stored fewer fields, and made its checks at the end of a part.
"""

import contextlib
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pqtestbed.model import Quic
from pqtestbed.model.quantities import COUNT, BadValue
from pqtestbed.model.user_files import short_digest
from pqtestbed.model.values import public_path
from pqtestbed.system.files import make_directory
from pqtestbed.system.outputs import Outputs

_Json = dict[str, Any]

# What a cell was measured with, where it does not say. Today's defaults may be others.
_UNSAID: _Json = {
    "protocol": "tls",
    "users": None,
    "link": {
        **dict.fromkeys(("name", "weight_pct", "queue_ns", "queue_bytes", "path_mtu")),
        **dict.fromkeys(("rtt_trace", "trace_up", "trace_down")),
        **{"ip": 4, "aqm": "fifo", "cross": "none", "icmp": True, "firewall": "none"},
    },
    "tcp": {
        **dict.fromkeys(("initcwnd_client", "initcwnd_server", "initrwnd")),
        **dict.fromkeys(("congestion_client", "congestion_server", "backup_after_ns")),
    },
    "quic": dict.fromkeys(
        ("initcwnd_client", "initcwnd_server", "initial_rtt_client_ns", "initial_rtt_server_ns")
    ),
    "suite": {
        **{"copy": 0, "hello": None, "certificate": None, "like": None, "sct_sig": None, "schemes": []},
        **{"intermediates": "sent", "compression": "none", "early_data": False, "ocsp": False},
        **{"mtc": "none", "mtc_hashes": 0, "mtc_cosignatures": 0},
    },
    "workload": {"har": None},
    "client": {"name": None, "command": None, "package": None, "profile": "plain"},
    "server": {"name": None, "command": None, "package": None, "nginx": None, "build": "patched"},
}
_STATISTICS = {"percentiles": [50, 95], "metric": None, "estimator": "direct"}
_SAMPLES = 500
_SET_ASIDE = "release-0.1"


def from_format_1(manifest: _Json) -> None:
    """In place, and in memory. Sample files need no change: a column that one lacks reads as empty."""
    manifest["format"] = 2
    manifest.setdefault("statistics", _STATISTICS)
    for name, entry in manifest["cells"].items():
        _upgrade_spec(entry["spec"])
        entry.setdefault("valid_samples", _valid_samples(name, entry, manifest))
        if entry.pop("hello_retry", False):
            entry["remarks"] = [
                f"With {entry['spec']['suite']['kex']}, a retry costs the client a round trip."
            ]
    for part in manifest["parts"]:
        if not part.pop("checks_first", False):
            part["taken_on_trust"] = list(manifest["cells"])


def set_aside_unlisted(run_dir: Path, writer: str) -> None:
    """Format 1 had no list of what we wrote, and any of it may be edited. So it moves, and none is lost."""
    if Outputs(run_dir, writer).is_listed:
        return
    names = _of_report(run_dir) if writer == "report" else _of_experiment(run_dir)
    present = [name for name in names if (run_dir / name).is_file()]
    moving = [name for name in present if not (run_dir / _SET_ASIDE / name).exists()]
    for name in moving:
        make_directory((run_dir / _SET_ASIDE / name).parent)
        (run_dir / name).rename(run_dir / _SET_ASIDE / name)
    if moving:
        print(f"note: the {writer} of release 0.1 has moved to {run_dir / _SET_ASIDE}", file=sys.stderr)


def _of_report(run_dir: Path) -> list[str]:
    page = _text_of(run_dir / "report.html")
    if " · pqtestbed</title>" not in page:
        return []
    plots = ["answer", *re.findall(r"in plots/([\w-]+)\.png", page)]
    names = [f"plots/{name}.{suffix}" for name in plots for suffix in ("png", "svg", "pdf")]
    tables = re.findall(r"in tables/([\w-]+)\.csv", page)
    names += [f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")]
    return list(dict.fromkeys([*names, "summary.csv", "report.html"]))


def _of_experiment(run_dir: Path) -> list[str]:
    if not _text_of(run_dir / "experiment.yaml").startswith("# Written by pqtestbed."):
        return []
    return [*(str(path.relative_to(run_dir)) for path in run_dir.glob("files/**/*")), "experiment.yaml"]


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _upgrade_spec(spec: _Json) -> None:
    for name, unsaid in _UNSAID.items():
        spec[name] = unsaid | spec.get(name, {}) if isinstance(unsaid, dict) else spec.get(name, unsaid)
    if spec["suite"]["hello"] == "minimal":
        spec["suite"]["hello"] = None
    if spec["protocol"] != "quic":
        # They had no bearing on it, and would now set it apart from its like.
        spec["quic"] = asdict(Quic())
    for part in filter(None, (spec["client"], spec["server"], spec["target"])):
        for field in part.keys() & {"device", "nginx", "bundle", "ca"}:
            part[field] = _file(part[field], part.pop(f"{field}_digest", None))
        if part.get("command"):
            del part["command"]["folder"]
    for site in filter(None, (spec["suite"]["certificate"], spec["suite"]["like"])):
        site |= {field: _file(site[field]) for field in ("chain", "key", "ca")}


def _file(path: str | None, digest: str | None = None) -> _Json | None:
    if path is None:
        return None
    return {"name": public_path(path), "digest": digest or short_digest(ascii(path).encode())}


def _valid_samples(name: str, entry: _Json, manifest: _Json) -> int:
    """The first release kept no count. What its last part measured has the samples last asked for."""
    if "percentiles" in entry or "throughput" in entry:
        return 0
    source = manifest["experiment"]
    checked = [cell for part in manifest["parts"][-1:] for check in part["checks"] for cell in check["cells"]]
    if "budget" not in source and name in checked:
        with contextlib.suppress(BadValue):
            return COUNT.parse(str(source.get("samples", _SAMPLES)))
    return 1
