"""Making what is left of captures, tables, seals and decisions once a person's cells are erased.

Start with `redactor.py`. An erasure uses it on all that the store has, and `intake.py` on what a later run brings.

Invariants:
- It only adds blobs, and only to a stage. Recording them, and removing the old ones, is for its caller.
- A cell is erased by its place in its capture. So every source and every earlier table that read it loses it too.
- No other cell changes, and no row moves. So every other token and every seal's root stay as they are.
"""
