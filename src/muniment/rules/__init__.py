"""How raw text becomes a value, and how a record finds its entity.

A rule's version is the hash of its definition, which names every table and file that it reads by address. A rule runs
from the store alone, and gives the same result for the same text for ever: a built-in rule that changes raises
`model.rules.ENGINE` and keeps its old behaviour for old definitions. A cell that cannot become a value gets a reason,
and the other cells go on.

Start at `define`, from settings to definitions, and `evaluate`, from columns to values. `kinds` has a module for each
of `sql`, `lookup` and the like. `match` gives records their keys, entities and dates.
"""
