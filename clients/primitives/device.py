"""How a device's compute time follows from this machine's, at one side of one suite's handshake."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pqtestbed import algorithms
from pqtestbed.clients.base import Scaling
from pqtestbed.clients.primitives.timer import time_algorithm
from pqtestbed.clients.primitives.timings import TimedAlgorithm, Timings, read_timings
from pqtestbed.errors import InputError, UnsupportedError
from pqtestbed.model import Suite
from pqtestbed.model.scheme import find_modelled
from pqtestbed.model.suite import spelt_out
from pqtestbed.toolchain import Toolchain

Side = Literal["client", "server"]
Step = Literal["offer", "answer", "finish", "sign", "verify"]

_BRIEF_MS = 150
_MOST_REFERENCES = 4
# The timer's operations in each step.
_OPERATIONS = {
    "offer": ["keygen"],
    "answer": ["encapsulate"],
    "finish": ["decapsulate"],
    "sign": ["sign"],
    "verify": ["verify"],
}
_DIFFIE_HELLMAN_OPERATIONS = {**_OPERATIONS, "answer": ["keygen", "derive"], "finish": ["derive"]}

# So that all cells of a run that share an algorithm share its times here too.
_timed_here: dict[tuple[str, ...], TimedAlgorithm] = {}


def device_model(
    toolchain: Toolchain,
    device_file: os.PathLike[str],
    suite: Suite,
    side: Side,
    providers: Sequence[str] = (),
    is_live: bool = False,
) -> Scaling:
    """All compute time takes `factor` times as long. `added_ns` then gives the algorithms the device's own
    times. A modelled scheme has none: its times are taken for this machine's, and get the factor alone.
    """
    steps = [step for step in handshake_steps(suite, side) if not find_modelled(suite.schemes, step[0])]
    device = read_timings(device_file)
    there = {name: timed for name, _ in steps if (timed := device.find(name))}
    if missing := " ".join(dict.fromkeys(name for name, _ in steps if name not in there)):
        raise InputError(
            f"{device_file}: has no times for {missing}, which the {side} uses in {suite.label}; "
            "add that to the names that `pqtestbed primitives --json` times on the device"
        )
    try:
        device_us = [_step_us(there[name], step) for name, step in steps]
    except KeyError as error:
        raise InputError(f"{device_file}: has no time for {error}, which {suite.label} needs") from error
    references = _references(device) or there
    if not references:
        raise InputError(
            f"{device_file}: has no algorithm to tell the device's speed by, which a modelled scheme needs; "
            "add X25519 to the names that `pqtestbed primitives --json` times on the device"
        )
    factor = min(_ratio(timed, _time_here(toolchain, name, providers)) for name, timed in references.items())
    # A retry request puts one more flight of each side first.
    added_ns = [0.0] * (2 + suite.hello_retry)
    longer_us = added_ns.copy()
    for (name, step), us in zip(steps, device_us, strict=True):
        is_first = step == "offer" if side == "client" else step != "verify"
        here_us = _step_us(_time_here(toolchain, name, providers), step)
        added_ns[-2 if is_first else -1] += 1000 * (us - factor * here_us)
        longer_us[-2 if is_first else -1] += us - here_us
    if is_live and (factor < 1 or min(longer_us) < 0):
        raise UnsupportedError(
            f"at some of the work, {Path(device_file).name} is quicker than this machine, "
            "and a live client can only be slowed; set `mode: replay`"
        )
    return Scaling(factor, tuple(added_ns))


def _references(device: Timings) -> dict[str, TimedAlgorithm]:
    """The least slowed of these gives the factor. They depend on the file alone, and on no suite."""
    quickest = sorted(
        device.algorithms, key=lambda timed: sum(op.median_us for op in timed.operations.values())
    )
    built_in = [(found.name, t) for t in quickest if (found := algorithms.find(t.name)) and not found.library]
    return dict(built_in[:_MOST_REFERENCES])


def _ratio(there: TimedAlgorithm, here: TimedAlgorithm) -> float:
    # No handshake makes a signature key, and the time for that varies widely.
    shared = (there.operations.keys() & here.operations.keys()) - (
        {"keygen"} if here.kind == "sig" else set()
    )
    there_us, here_us = (sum(side.operations[name].median_us for name in shared) for side in (there, here))
    return there_us / here_us if shared else math.inf


def handshake_steps(suite: Suite, side: Side) -> list[tuple[str, Step]]:
    """The public-key work of one side, as pairs of algorithm and step."""
    steps: list[tuple[str, Step]]
    if side == "client":
        offered = dict.fromkeys([suite.first_share or suite.kex, suite.kex])
        steps = [(group, "offer") for group in offered]
        steps.append((suite.kex, "finish"))
        own, signers = suite.client_chain, suite.signers
        if suite.ocsp:
            signers += (spelt_out(suite.chain)[-2],)
    else:
        steps = [(suite.kex, "answer")]
        own, signers = suite.chain, spelt_out(suite.client_chain)
    if own and not suite.resume:
        steps.append((own[-1], "sign"))
    if not suite.resume:
        steps += [(signer, "verify") for signer in signers]
    return steps


def _step_us(timed: TimedAlgorithm, step: Step) -> float:
    operations = _DIFFIE_HELLMAN_OPERATIONS if "derive" in timed.operations else _OPERATIONS
    return sum(timed.operations[operation].median_us for operation in operations[step])


def _time_here(toolchain: Toolchain, name: str, providers: Sequence[str]) -> TimedAlgorithm:
    key = (toolchain.fingerprint, name, *providers)
    if key not in _timed_here:
        (_timed_here[key],) = time_algorithm(toolchain, name, _BRIEF_MS, providers).algorithms
    return _timed_here[key]
