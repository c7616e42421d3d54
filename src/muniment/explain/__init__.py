"""Answers for people: why a value is what it is, how it changed, and what waits for attention.

Start with `why.py`. The `describe` modules turn what `resolve` finds into the answer types of `model`.

Invariant: nothing here records a run.
"""
