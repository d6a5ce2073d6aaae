"""What an experiment asks for, in base units and with canonical names.

Each YAML key is declared once, as the `Key` (keys.py) on a field of link.py, suite.py, stack.py, cell.py or
experiment.py. The parser, the JSON Schema, the flags of `compare`, the result columns and their titles all
follow from it.
"""

from pqtestbed.model.cell import Cell, Metric, Mode, Workload, group_by, shown_columns
from pqtestbed.model.experiment import FIXED_PERCENTILES, Estimator, Experiment, Statistics
from pqtestbed.model.ids import content_id
from pqtestbed.model.keys import ColumnValue
from pqtestbed.model.link import FIRST_SERVER_ADDRESS, Backend, Link, RequestedBackend, Target, Tcp
from pqtestbed.model.quantities import NS_PER_MS, NS_PER_S
from pqtestbed.model.stack import ClientEnd, End, Quic, ServerEnd, Stack
from pqtestbed.model.suite import SERVER_NAME, Exchange, Suite

__all__ = [
    "FIRST_SERVER_ADDRESS",
    "FIXED_PERCENTILES",
    "NS_PER_MS",
    "NS_PER_S",
    "SERVER_NAME",
    "Backend",
    "Cell",
    "ClientEnd",
    "ColumnValue",
    "End",
    "Estimator",
    "Exchange",
    "Experiment",
    "Link",
    "Metric",
    "Mode",
    "Quic",
    "RequestedBackend",
    "ServerEnd",
    "Stack",
    "Statistics",
    "Suite",
    "Target",
    "Tcp",
    "Workload",
    "content_id",
    "group_by",
    "shown_columns",
]
