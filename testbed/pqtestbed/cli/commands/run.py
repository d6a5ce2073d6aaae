"""Measure an experiment and plot it.

Run again, it resumes, and measures only what is missing.
"""

import argparse
import math
import os
import signal
import sys
from pathlib import Path

from pqtestbed.cli import gate
from pqtestbed.cli.arguments import add_backend, add_experiment
from pqtestbed.errors import InputError
from pqtestbed.model import Experiment, group_by, rules
from pqtestbed.model.experiment import fewest_to_bound
from pqtestbed.sweep.plan.estimate import DEFAULT_TARGET_RATE, Forecast, page_attempt_s


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_experiment(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to store it (default: results/<name>)")
    add_backend(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="measure on the workers of this Dask scheduler"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="list the cells and commands, and estimate the time"
    )
    gate.add_fail_over(parser, than="the first suite's")
    parser.add_argument(
        "--anew", action="store_true", help="measure commands and targets from the start, as a gate does"
    )
    parser.add_argument(
        "--no-report", action="store_true", help="store samples only; `report` draws them later"
    )
    parser.add_argument(
        "--pcap",
        action="store_true",
        help="also save one loss-free connection of each suite, with its key log and, for QUIC, its qlog",
    )
    parser.add_argument(
        "--target-rate",
        metavar="N",
        type=_rate,
        default=DEFAULT_TARGET_RATE,
        help="connections a second to each `target` host (default: %(default)g)",
    )


def execute(arguments: argparse.Namespace) -> int:
    # Arrow's own allocator keeps tens of megabytes that a sweep has freed. It looks here as it is loaded.
    os.putenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    from pqtestbed import config

    experiment = config.load_experiment(arguments.experiment)
    if limit := gate.limit_of(arguments.fail_over, "run"):
        _check_comparable(experiment)
    if arguments.pcap:
        rules.require(experiment.cells, rules.PCAP, "run")
    if arguments.dry_run:
        print(*config.describe(list(experiment.whole_cells)), sep="\n", flush=True)
        for text in config.describe_commands(experiment.cells):
            print(text, file=sys.stderr)
        for cell in experiment.whole_cells:
            if reason := experiment.why_not(cell):
                print(f"cell {cell.id} can't be measured: {reason}", file=sys.stderr)
        count = len(experiment.whole_cells)
        forecast = Forecast(experiment, arguments.target_rate, is_root=os.geteuid() == 0)
        if experiment.budget_ns and any(cell.workload.is_paced for cell in experiment.measurable):
            print(_within_budget(forecast.samples_within(experiment.budget_ns), experiment), file=sys.stderr)
        if pages_s := [page_attempt_s(cell) for cell in experiment.measurable if cell.workload.har]:
            print(
                "pages load one at a time, each in a new Chromium: an attempt costs about a second "
                f"beside the load itself, and here about {sum(pages_s) / len(pages_s):.1f} s in all",
                file=sys.stderr,
            )
        time = forecast.time(report=not arguments.no_report)
        print(
            f"{count:,} cell{'' if count == 1 else 's'}; estimated time on two cores: {time}", file=sys.stderr
        )
        return 0

    from pqtestbed.sweep.run import run_experiment

    # A service manager's stop keeps as much as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_dir = arguments.out or Path("results", config.directory_name(experiment.name))
    all_well = run_experiment(
        experiment,
        run_dir,
        backend=arguments.backend,
        scheduler=arguments.scheduler,
        target_rate_per_s=arguments.target_rate,
        anew=arguments.anew or bool(limit),
    )
    if arguments.pcap:
        from pqtestbed.tools.capture import capture_suites

        capture_suites(experiment, run_dir, arguments.backend)
    if arguments.no_report:
        _list_problems(run_dir)
    else:
        from pqtestbed import analysis

        screen = analysis.write_outputs(run_dir)
        analysis.print_summary(run_dir, screen)
    if limit:
        from pqtestbed.analysis.report.gating import judge_runs
        from pqtestbed.analysis.stats.gate import Limit
        from pqtestbed.analysis.stats.stored_run import StoredRun

        runs = [StoredRun(run_dir)] if arguments.no_report else screen.runs
        if status := gate.conclude(judge_runs(runs, Limit(*limit), experiment.percentiles)):
            return status
    return 0 if all_well else 1


def _within_budget(samples: int, experiment: Experiment) -> str:
    if not samples:
        return "setting up would take all of the budget; raise it, or measure fewer cells"
    text = f"the budget gives a cell about {samples:,} sample{'' if samples == 1 else 's'}"
    if short := [q for q in experiment.percentiles if samples < fewest_to_bound(q)]:
        needs = ", or ".join(f"p{q:g}, which takes {fewest_to_bound(q):,}" for q in short)
        text += f": too few to bound {needs}"
    return text


def _check_comparable(experiment: Experiment) -> None:
    cells = experiment.whole_cells
    rules.require(cells, rules.GATE, "run")
    if (
        len({(cell.suite, cell.tcp, cell.client, cell.server, cell.quic, cell.protocol) for cell in cells})
        < 2
    ):
        raise InputError(
            "run: --fail-over needs two suites, protocols, servers, clients or settings of TCP or QUIC; "
            "to judge one against a stored run, use `report OLD NEW --fail-over`"
        )


def _list_problems(run_dir: Path) -> None:
    from pqtestbed.store.manifest import read_manifest

    entries = read_manifest(run_dir)["cells"]
    own = (
        name for name, e in entries.items() if e["state"] != "ok" and not (e.get("added") or e.get("earlier"))
    )
    for problem, (first, *more) in group_by(
        own, lambda n: (entries[n]["state"], entries[n].get("reason"))
    ).items():
        cells = f"cell {first} and {len(more):,} more are" if more else f"cell {first} is"
        print("{} {}: {}".format(cells, *problem), file=sys.stderr)
    print(f"stored in {run_dir}")


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 < rate <= 500:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0 and up to 500")
    return rate
