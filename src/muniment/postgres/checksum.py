"""A checksum of a published table, by which the next publish can tell that nobody has edited it.

It is the sum of a hash of each row, so a publish can bring it up to date from the rows that it writes. The hashes are
salted from the store, so whoever can only reach the database cannot make up edits that cancel out.
"""

from collections.abc import Iterable
from typing import NamedTuple

from muniment.postgres.connection import Connection
from muniment.resolve.view import StoreView
from muniment.support.sql import quoted


class Checksum(NamedTuple):
    rows: int
    total: int


def checksum_of(db: Connection, view: StoreView, rows: str, columns: Iterable[str]) -> Checksum:
    """Of these columns of the rows that SQL gives under the alias `t`."""
    cells = ", ".join(f"t.{quoted(name)}" for name in columns)
    hashed = f"sha256(record_send(ROW($1::text, {cells})))"
    number = f"('x' || encode(substr({hashed}, 1, 8), 'hex'))::bit(64)::bigint"
    [(count, total)] = db.run(f"SELECT count(*), coalesce(sum({number}), 0) FROM {rows}", view.run(1).id)
    return Checksum(count, int(total))
