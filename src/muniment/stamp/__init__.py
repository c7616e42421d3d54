"""Provenance for values that a worker or a dataframe job computes by itself.

A worker opens a `WorkerRun` (`run.py`, where to start), and gets from it a `WorkerSource`, a `WorkerPage` for each file
that it captures, and a `WorkerRecord` for each record there. What it declares is held in a `PendingCapture`, and
`commit.py` turns that into the store's next state. `protocol.py` makes the same calls for a worker in another language.

Invariants:
- A token is handed out before the run commits, and resolves once it has. A run commits whole or not at all.
- A value that the source already states, from the same raw text and by the same rule, gets the token that it has.
- `WorkerPage.record` and `WorkerRecord.stamp` run once for each record and value. Measure any change to them.
"""
