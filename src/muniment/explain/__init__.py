"""Answers for people: why a value is what it is, how it changed, and what waits for attention.

Start with `why.py`. `resolve` finds the claims, and the `describe` modules turn them into the answer types of `model`.

| Question | Module | It leans on |
|---|---|---|
| Why this value, or none? | `why` | `describe`, `rivals` |
| What has been said of this entity? | `history` | `stretches`, `lapses` |
| What differs between two runs, and why? | `diff` | `causes`, `changes` |
| What differs between two releases? | `release_diff` | `releases`, `release_rows` |
| What rests on this rule or file? | `impact` | `deliveries` |

Invariants:
- Nothing here records a run.
- Where a purge has left an answer unknown, it says so. What remains is never passed off as the whole.
"""
