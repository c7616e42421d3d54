"""Provenance for the rows of a table that Muniment did not make: planned, approved, and only then applied.

Read `plan.py`, `approval.py` and `apply.py` in that order. `rows.py` reads and grades the table for the first and last.
`undo.py` takes an applied plan out again.

Invariants:
- A plan only reads the table.
- Nothing is applied without a standing approval, by someone who did not make the plan.
- Applying adds nullable columns, and fills nothing but NULLs.
"""
