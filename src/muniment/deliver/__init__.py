"""Values and their tokens on their way out: files, SQL views, lineage for catalogues, and the grading of other tables.

Invariants:
- A file is written whole or not at all (`files.py`), and never over an input, a store or a key (`outputs.py`).
- A number, date or time that a format's own types cannot hold exactly is written as text.
- An export is recorded in the ledger, so that a later repair can say who has the old value.

Start at `export_file` in `delivering.py`: `typed.py` gives the rows, and `export.py` has a writer for each format.
For `muniment sql`, start in `views.py`; for grading, in `grade.py`.
"""
