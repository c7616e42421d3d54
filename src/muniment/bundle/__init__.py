"""Evidence for an outsider: a bag of files that proves some values with nothing but itself.

Start with `format.py`, then `make.py` and `check.py`.

Invariant: `verify.py` travels in every bag, so it imports nothing from Muniment.
"""
