"""How large an experiment may be. Each limit is checked before the work that it bounds."""

FILE_BYTES = 256 * 1024
NESTING = 16
# Keys and values, with every alias counted as what it stands for.
NODES = 10_000
# As long as a path can be. It keeps aliases from multiplying one long text.
TEXT_LENGTH = 4096
RANGE_LENGTH = 10_000
CELLS = 50_000
NAME_LENGTH = 200
CHAIN_LENGTH = 10
PERCENTILES = 10
# An hour at 100 Mbit/s. Every command reads a trace whole, and a run keeps a copy.
RATE_TRACE_BYTES = 300_000_000
# An hour with a row every 10 ms, several times over.
RTT_TRACE_BYTES = 30_000_000
TRACE_HOURS = 24
# Modelled algorithms, with each point of an axis and each hybrid. The provider has room for so many.
SCHEMES = 128
# Of `users`: its file, and the points that its lists make.
USER_ROWS, USER_FILE_BYTES = 3_000_000, 400_000_000
POPULATIONS = 20
# Twice a heavy news page. A HAR file also holds the bodies, and perhaps other pages.
PAGE_REQUESTS, PAGE_ORIGINS, PAGE_BYTES = 2000, 200, 400_000_000
HAR_ENTRIES, HAR_BYTES = 20_000, 400_000_000
