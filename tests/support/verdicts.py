"""Whether a benchmark met its targets. It imports little: a child's peak memory starts at its parent's."""

import sys

_verdicts = []


def verdict(met):
    """The word to print. A miss is remembered."""
    _verdicts.append(met)
    return "met" if met else "MISSED"


def exit_by_verdicts():
    sys.exit(not all(_verdicts))
