"""Holds, and the one way in which evidence is ever destroyed.

Start with `purging.py`, which takes a purge from its plan to its last run. `purge.py` makes the plan, and `holds.py`
works out which captures a hold protects. How the store is read afterwards is the job of `store/gone.py`.

Invariants:
- A capture is not purged while a standing hold or `retain_years` protects it.
- No blob is removed before those that are deltas of it, and are to stay, have been stored whole.
- No blob is removed that the ledger still names, or on the word of a ledger that does not verify.
"""
