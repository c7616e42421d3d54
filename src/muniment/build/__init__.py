"""Turns captures into tables, matches records to entities, and records decisions and their lapses.

Invariants:
- A step is named by the hash of its inputs, so one whose inputs have not changed is not run again. The names are
  stored, so a change to what goes into one makes every store do that step again.
- A step writes blobs and never the ledger. The caller commits the state that comes out, or drops it.
- Lapses (`reviews.py`) depend on the state alone, and not on which run brought which capture.

For a build, start at `next_state` in `project.py`. For each source it takes in new files (`captures.py`) and goes
through the captures in order (`series.py`). `tabulate.py` makes one capture's table: it reads it (`spool.py`), keeps
the rows that changed (`records.py`), and runs the rules (`claims.py`). `matching/` and `reviews.py` come last.
For a decision, start in `decide.py`.
"""
