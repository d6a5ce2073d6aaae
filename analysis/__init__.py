"""From stored samples to answers: statistics, comparisons, figures and the report.

Read in this order: reading.py, statistics.py, results.py, axes.py, comparison.py, figures/, report.py.
"""

from pqtestbed.analysis.outputs import print_summary, write_outputs
from pqtestbed.analysis.run import Run, load

__all__ = ["Run", "load", "print_summary", "write_outputs"]
