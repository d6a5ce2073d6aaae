"""`workload: page`: from a HAR file to a page's shape, and from that to a stand-in and its waterfall."""
