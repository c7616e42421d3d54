"""What the store says at one run, on one date: records, claims and preferred values.

Start with `StoreView` in `view.py`. `entities.py` answers for a few entities in Python, and `preferred.py` for all of
them in SQL and Arrow. `decisions.py` adds up the decisions that both obey.

Invariants:
- Nothing here records a run.
- The two ways of answering give the same values and the same tokens.
"""
