"""Measure what one suite costs over another, without an experiment file.

A SUITE is KEX+SIG, such as X25519MLKEM768+mldsa65, and the first is the baseline. The other flags are
an experiment's keys. Repeat one to make it an axis: --initcwnd 10 --initcwnd 20.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from pqtestbed import config
from pqtestbed.cli import gate, headroom_output, key_flags
from pqtestbed.model import Link, rules
from pqtestbed.model.experiment import ENDINGS
from pqtestbed.model.impairments import impairments_of
from pqtestbed.model.keys import keys_of
from pqtestbed.pooling.families import families

# Together they keep the answer within a minute, even if the last attempt times out.
_DEFAULTS = {"budget": "20s", "timeout": "20s"}
# Replay first records each suite, and checks the recordings.
_REPLAY_DEFAULTS = _DEFAULTS | {"budget": "35s"}
# Pages load one at a time.
_PAGE_DEFAULTS = {"budget": "120s"}
_OTHER_BUDGETS = f"{_REPLAY_DEFAULTS['budget']} in replay, {_PAGE_DEFAULTS['budget']} for a page"
_DEFAULT_NOTES = _DEFAULTS | {"budget": f"{_DEFAULTS['budget']}; {_OTHER_BUDGETS}"}
_LOSS_KEYS = [keys_of(Link)[field].name for field, each in impairments_of(Link).items() if each.is_loss]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="SUITE", help="the baseline")
    parser.add_argument("suites", nargs="+", metavar="SUITE", help="what to compare with it")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")
    gate.add_fail_over(parser, than="the baseline's")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the run and its report here")
    parser.add_argument(
        "--users", metavar="FILE", help="a CSV file of users; a link's flags give what it lacks"
    )
    key_flags.add_to(parser, _DEFAULT_NOTES)


def execute(arguments: argparse.Namespace) -> int:
    limit = gate.limit_of(arguments.fail_over, "compare")
    source = _source(arguments)
    suites = [
        key_flags.load("compare", source | {"tls": entry}, is_whole=False).cells[0].suite
        for entry in source["tls"]
    ]
    for position, (entry, suite) in enumerate(zip(source["tls"], suites, strict=True)):
        if copy := suites[:position].count(suite):
            entry["copy"] = copy
    asked = key_flags.load("compare", source)
    rules.require(asked.cells, rules.COMPARE, "compare")
    if not (arguments.users or arguments.har or all(cell.is_loss_free for cell in asked.cells)):
        # The causes of a difference are found on the same link without loss.
        clean = {name: value for name, value in source["link"].items() if name not in ("loss", *_LOSS_KEYS)}
        source["link"] = [source["link"], clean | {"loss": "0%"}]
        if families(asked.cells):
            source.setdefault("estimator", "pooled")

    from pqtestbed import api
    from pqtestbed.analysis.report.comparing import compared
    from pqtestbed.analysis.stats.gate import Limit
    from pqtestbed.store.editing import as_stored
    from pqtestbed.tools.headroom import measure_headroom

    with tempfile.TemporaryDirectory(prefix="pqtestbed-") as scratch:
        out = arguments.out or Path(scratch) / "run"
        api.run(source, out=out, backend=arguments.backend, report=bool(arguments.out), anew=bool(limit))
        asked = as_stored(asked, out)
        found = compared(out, suites, {cell.id for cell in asked.whole_cells})
    usable = {r.cell.id for r in found.results if r.state != "unsupported" and not r.cell.workload.har}
    rooms = measure_headroom(asked, [cell for cell in asked.cells if cell.id in usable], arguments.backend)
    judgement = found.judge(limit and Limit(*limit))
    if arguments.json:
        ruled = {
            "gate": limit and judgement.outcome,
            "exceeded": judgement.exceeded,
            "inconclusive": judgement.unsure,
        }
        print(
            json.dumps(
                found.json() | ruled | {"headroom": headroom_output.rows(rooms), "experiment": source},
                indent=2,
            )
        )
    else:
        print(found.text(), *([headroom_output.text(rooms)] if rooms else []), sep="\n\n", end="\n\n")
        print("# To repeat this, save it and give it to `pqtestbed run`:")
        print(config.to_yaml(source), end="")
    return gate.conclude(judgement)


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    source = key_flags.source_of("compare", arguments, [arguments.baseline, *arguments.suites])
    if arguments.users:
        source["users"] = {"file": arguments.users} | (
            {"link": source.pop("link")} if "link" in source else {}
        )
    replayed = "replay" in [mode.strip().lower() for mode in arguments.mode or ()]
    defaults = _PAGE_DEFAULTS if arguments.har else _REPLAY_DEFAULTS if replayed else _DEFAULTS
    for name, value in defaults.items():
        if not (name == "budget" and source.keys() & ENDINGS):
            source.setdefault(name, value)
    return source
