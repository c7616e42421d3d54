"""Evidence for an outsider: a bag of files that proves some values with nothing but itself.

Start with `format.py`, then `make.py` and `check.py`.

Invariants:
- Nothing that was published or typed goes into a bag unless `contents.py` found that a value needs it, or the user
  asked for whole files. No stored state, source or correction goes in as it is, since each holds more.
- `verify.py` travels in every bag, so it imports nothing from Muniment.
"""
