"""An experiment's keys as flags, for the commands that need no file."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pqtestbed import config
from pqtestbed.cli.arguments import add_backend
from pqtestbed.errors import InputError
from pqtestbed.model import Experiment
from pqtestbed.model.experiment import AXES, LISTS, SECTIONS, SETTINGS
from pqtestbed.model.keys import Key
from pqtestbed.model.values import CertificateFiles, Flag

_NOT_OFFERED = {"name", "kex", "sig", "copy", "duration", "repeats", "weight"}
_NAMED = ("link", "client", "server")


def add_to(parser: argparse.ArgumentParser, defaults: Mapping[str, str]) -> None:
    """`defaults` are only for the help."""
    add_backend(parser)
    parser.add_argument("--schemes", type=Path, metavar="FILE", help="an experiment whose `schemes` to use")
    groups = {}
    for section, name, flag, key in _flags():
        if section not in groups:
            groups[section] = parser.add_argument_group(section or "the run")
        form: dict[str, Any] = {"metavar": name.rpartition("_")[0].upper() or name.upper()}
        if isinstance(key.kind, Flag):
            form |= {"nargs": "?", "const": "true"}
        elif isinstance(key.kind, CertificateFiles):
            form = {"nargs": len(key.kind.names), "metavar": tuple(map(str.upper, key.kind.names))}
        help = (key.help + (f" (default: {defaults[name]})" if name in defaults else "")).replace("%", "%%")
        # The short name of QUIC's window is TCP's flag too, and sets both.
        spellings = [flag, name] if section == "quic" and not name.startswith("initcwnd") else [flag]
        groups[section].add_argument(
            *(f"--{each.replace('_', '-')}" for each in spellings), action="append", help=help, **form
        )


def source_of(command: str, arguments: argparse.Namespace, suites: Sequence[str]) -> dict[str, Any]:
    """The experiment that the flags stand for."""
    source: dict[str, Any] = {"name": command}
    if arguments.schemes:
        source["schemes"] = config.read_schemes(arguments.schemes)
    for section, name, flag, key in _flags():
        if values := getattr(arguments, flag):
            if isinstance(key.kind, CertificateFiles):
                values = [dict(zip(key.kind.names, paths, strict=True)) for paths in values]
            (source.setdefault(section, {}) if section else source)[name] = (
                values if values[1:] else values[0]
            )
    _share_window(source, [each.strip().lower() for each in arguments.protocol or ()])
    options = source.pop("tls", {})
    source["tls"] = [_suite(command, text) | options for text in suites]
    return source


def _share_window(source: dict[str, Any], protocols: Sequence[str]) -> None:
    tcp = source.get("tcp", {})
    windows = {name: value for name, value in tcp.items() if name.startswith("initcwnd")}
    if "quic" in protocols and windows:
        source["quic"] = windows | source.get("quic", {})
        if "tls" not in protocols and tcp == windows:
            del source["tcp"]


def load(command: str, source: dict[str, Any], is_whole: bool = True) -> Experiment:
    try:
        return config.load_experiment(source, is_whole=is_whole)
    except InputError as error:
        raise InputError(f"{command}: {str(error).removeprefix('experiment: ')}") from None


def _flags() -> Iterator[tuple[str, str, str, Key]]:
    """Each key's section, name, flag and description."""
    for section in SECTIONS.values():
        for name, key in section.keys.items():
            if name == "name" and section.name in _NAMED:
                yield section.name, name, f"{section.name}_name", key
            elif section.name != "target" and name not in _NOT_OFFERED:
                prefix = "quic_" if section.name == "quic" else section.prefix
                flag = section.name if name == section.shorthand else prefix + name
                yield section.name, name, flag, key
    for name, key in {**SETTINGS, **AXES, **LISTS}.items():
        if name not in _NOT_OFFERED:
            yield "", name, name, key


def _suite(command: str, text: str) -> dict[str, str]:
    # A signature's own name may hold a plus, as SPHINCS+ does.
    kex, plus, sig = (part.strip() for part in text.partition("+"))
    if not kex or (plus and not sig):
        raise InputError(f"{command}: {text!r}: a suite is KEX+SIG, such as X25519MLKEM768+mldsa65")
    return {"kex": kex, "sig": sig} if sig else {"kex": kex}
