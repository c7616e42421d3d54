"""Checks that trust nothing but the stored bytes, and the mending and copying of a store.

Start with `verify.py`, which lists its checks in order. The `replay` modules make claims again from their evidence.

Invariant: what could not be checked is reported as such, and never as a success or a failure.
"""
