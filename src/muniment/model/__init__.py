"""The words of the product as frozen types, with tokens and canonical hashes.

Start with `state.py` for what a store holds, `runs.py` for its ledger, and `decisions/` for what people decide.
`answers.py` and `reports.py` hold what the API returns, and `tokens.py` says how a claim is named.

Invariants:
- Nothing here does I/O.
- A stored type leaves out its defaults, so a member that is added later changes no earlier hash.
"""
