"""A `source_field_map` that a team had before Muniment. Its rows stay as they are, and ours go in among them."""

from collections.abc import Collection

from muniment.postgres.connection import MARK, Connection, Relation, TableName

NAME = "source_field_map"
COLUMNS = ("source_key", "our_field", "source_attr", "notes")
Row = tuple[str, str, str | None, str | None]
_SAME = "source_key::text = $1 AND our_field::text = $2 AND source_attr::text IS NOT DISTINCT FROM $3"


def is_adoptable(relation: Relation) -> bool:
    """Whether it is somebody else's table, with the columns of a field map."""
    return MARK not in relation.comment and relation.kind in ("r", "p") and relation.columns.keys() >= set(COLUMNS)


def write(db: Connection, schema: str, store: str, rows: Collection[Row]) -> list[str]:
    """Bring a store's own rows up to date. Returns a warning for each field that could not be given whole."""
    theirs = TableName(schema, NAME)
    ours = _register_in(db, schema)
    required = _required_columns(db, theirs)
    wanted = {_fitted(row, required) for row in rows}
    listed = ", ".join(COLUMNS)

    for row in db.run(f"SELECT {listed} FROM {ours} WHERE store = $1", store).fetchall():
        if tuple(row) not in wanted:
            db.run(f"DELETE FROM {theirs.sql} WHERE {_SAME} AND notes::text IS NOT DISTINCT FROM $4", *row)
            db.run(f"DELETE FROM {ours} WHERE {_SAME} AND store = $4", *row[:3], store)

    refused = {}
    for row in sorted(wanted, key=str):
        if db.one(f"SELECT 1 FROM {theirs.sql} WHERE {_SAME}", *row[:3]):
            continue
        if db.run(f"INSERT INTO {theirs.sql} ({listed}) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", *row).rowcount:
            db.run(
                f"INSERT INTO {ours} ({listed}, store) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING", *row, store
            )
        else:
            refused[row[:2]] = row[2]
    return [
        f"{theirs} lacks {attribute} for {source}.{field}, since its key allows no further row for that field."
        for (source, field), attribute in refused.items()
    ]


def _register_in(db: Connection, schema: str) -> str:
    """The table that says which rows are ours. The team may have the very same row, under the same name."""
    register = TableName(schema, "muniment_field_map_rows")
    if not db.relation(register):
        columns = ", ".join(f"{name} text" for name in COLUMNS)
        db.run(f"CREATE TABLE {register.sql} (store text, {columns}, UNIQUE (store, {', '.join(COLUMNS[:3])}))")
        db.run(f"COMMENT ON TABLE {register.sql} IS '{MARK}. The rows that it wrote to {NAME}.'")
    return register.sql


def _required_columns(db: Connection, table: TableName) -> set[str]:
    query = "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attnotnull"
    return {name for (name,) in db.run(query, table.sql)}


def _fitted(row: Row, required: Collection[str]) -> Row:
    """Where the table allows no NULL, an empty text stands for it."""
    source, field, attribute, notes = row
    if "source_attr" in required:
        attribute = attribute or ""
    if "notes" in required:
        notes = notes or ""
    return source, field, attribute, notes
