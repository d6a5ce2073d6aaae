"""Lets every sample serve all loss rates of its family; see docs/reference/statistics.md. No I/O."""
