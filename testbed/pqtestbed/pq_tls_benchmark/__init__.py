"""The files of pq-tls-benchmark, the harness of Paquin, Stebila and Tamvada's 2020 paper.

Whatever does not carry over, in either direction, is said on stderr.
"""

from pqtestbed.pq_tls_benchmark.exporting import export_raw
from pqtestbed.pq_tls_benchmark.importing import import_files

__all__ = ["export_raw", "import_files"]
