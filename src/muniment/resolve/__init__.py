"""What the store says at one run, on one date: records, claims and preferred values.

Start with `StoreView` in `view.py`. There are two ways of answering from one, and they take the same steps:

| Step | For a few entities, in Python | For all of them, in SQL and Arrow |
|---|---|---|
| Which records stand | `records` | `live` |
| Which entity each is about | `entities` | `attached` |
| Their claims and tokens | `claims` | `token_columns`, `claim_sql`, `token_sql` |
| Which claim is preferred | `entities` | `winners`, `settle`, `preferred` |
| What they read of other entities | `related`, `referring` | `joined` |
| What a token names | `find`, `locators` | `bulk_find` |

Both use `selection` for the order of preference, `decisions` for what people decided, `links` for matches by place or
address, and `kinds` for all that differs between a claim that a rule read and one that a worker declared.

Invariants:
- Nothing here records a run.
- The two ways of answering give the same values and the same tokens.
- No answer depends on the order of rows, or on when a capture was loaded.
- Of these modules, only `kinds` knows how each kind of claim is laid out in a record's cells.
"""
