"""Checks that trust nothing but the stored bytes, and the mending and copying of a store.

Start with `verify.py`, which lists its checks in order. The `replay` modules make claims again from their evidence.

Invariants:
- What could not be checked is reported as such, and never as a success or a failure.
- A replay writes only to a scratch folder, and runs no stored Python that is not trusted.
- A copy is a sound store wherever it is stopped.
"""
