"""Matching records to entities by place or address, for every day at once.

`targets` gives each entity's shape or address through time. `by_place` and `by_address` lay the records against those,
and give links that hold for a period. `step` is where to start: it names that work, skips it if done, and stores it.

`references` is the same step for a reference that is filled by place or address. `claims_met` gives it the targets with
their tokens, and `within` lays shapes the other way round: it asks which one entity each lies in.

Invariants:
- Records are matched only against sources that name their entities, so one match never rests on another.
- A point or an address is of one entity. If it could be of several, each of its links is marked as in doubt.
"""
