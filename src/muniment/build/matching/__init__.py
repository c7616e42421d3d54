"""Matching records to entities by place or address, for every day at once.

`targets` gives each entity's shape or address through time. `by_place` and `by_address` lay the records against those,
and give links that hold for a period. `step` is where to start: it names that work, skips it if done, and stores it.

Invariants:
- Records are matched only against sources that name their entities, so one match never rests on another.
- A point or an address is of one entity. If it could be of several, each of its links is marked as in doubt.
"""
