"""Following a table's values back to their evidence: the audit of our own deliveries, and `attest` of others'.

Start with `auditing.py` for a table that has tokens, and with `attesting.py` for one that has none.

Invariant: a value whose evidence was purged is reported as unchecked. It is neither a pass nor a forgery.
"""
