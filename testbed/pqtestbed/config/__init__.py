"""From a user's YAML to cells.

`yaml_file` makes `nodes`; `axes` reads them by the keys of `model`; `sections` and `grid` build the cells.
"""

from pqtestbed.config.experiment import bundled_experiments, directory_name, load_experiment, read_schemes
from pqtestbed.config.listing import describe, describe_commands
from pqtestbed.config.schema import json_schema
from pqtestbed.config.yaml_file import to_yaml

__all__ = [
    "bundled_experiments",
    "describe",
    "describe_commands",
    "directory_name",
    "json_schema",
    "load_experiment",
    "read_schemes",
    "to_yaml",
]
