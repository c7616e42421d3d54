"""Publishing the preferred values to PostgreSQL, and reading back what is there.

Invariants:
- A publish is one transaction, and publishes to one schema take turns.
- A publish refuses a table that Muniment did not make, and never drops a column.
- What users put in their own columns is kept when its row ends, and put back when the entity returns.
- A publish undoes every edit. It passes over a row only if the whole table is as the last publish left it.
- A connection string is never stored or shown.

Start with `publishing.py`, which is the outline. `publish.py` changes the table, and `guards.py` may hold that.
"""

from muniment.support.extras import needs

with needs("postgres"):
    import psycopg  # noqa: F401
