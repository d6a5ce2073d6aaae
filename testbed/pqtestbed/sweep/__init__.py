"""Turns an experiment into stored samples. Nothing here imports pandas or matplotlib.

To follow one sample, read in this order: runner.py (what is left to measure), part.py (one host's
share), recording.py (preflight), rig.py (network and servers), shift.py (the loop that starts
attempts), stretches.py and control.py (which samples are valid), journal.py and ledger.py (storing them).
"""
