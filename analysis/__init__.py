"""From stored samples to answers: statistics, comparisons, figures and the report.

Each folder builds on those before it: stats/, figures/, report/. run.py is the Python API.
"""

from pqtestbed.analysis.report.outputs import print_summary, write_outputs
from pqtestbed.analysis.run import Run, load

__all__ = ["Run", "load", "print_summary", "write_outputs"]
