"""What stands beside the published tables of a schema: the record of publishes, and the field maps."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from muniment.deliver.provenance import attributes_of
from muniment.model.state import Source
from muniment.postgres.connection import Connection, TableName
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.sql import quoted

MARK = "Made by Muniment"
_OWN = ("muniment_publishes", "source_field_map_versions", "source_field_map")


class Publish(NamedTuple):
    store: str
    known_at: int
    root: str
    as_of: str
    fields: list[str]
    all_fields: bool


def prepare(db: Connection, schema: str) -> None:
    """Publishes to one schema take turns from here to the end of their transactions."""
    if not db.one("SELECT to_regnamespace($1)", quoted(schema)):
        raise InputError(f'{db.database} has no schema "{schema}".', "Create it, or name another.")
    waited = db.one("SELECT current_setting('lock_timeout')")
    db.run("SET LOCAL lock_timeout = 0")
    db.run("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"muniment {schema}")
    db.run("SELECT set_config('lock_timeout', $1, true)", waited)
    found = {name: db.relation(TableName(schema, name)) for name in _OWN}
    for name, relation in found.items():
        if relation and MARK not in relation.comment:
            raise InputError(
                f"{schema}.{name} exists, and Muniment did not make it.", "It was not touched. Use another schema."
            )
    if not any(found.values()):
        script = files(__package__).joinpath("catalogue.sql").read_text(encoding="utf-8").partition("\n")[2]
        db.run(re.sub(r"\{(schema|mark)\}", lambda word: quoted(schema) if word[1] == "schema" else MARK, script))


def last_publish(db: Connection, table: TableName) -> Publish | None:
    publishes = TableName(table.schema, _OWN[0])
    if not ((relation := db.relation(publishes)) and MARK in relation.comment):
        return None
    query = f"SELECT store, known_at, root, as_of::text, fields, all_fields FROM {publishes.sql} WHERE table_name = $1"
    row = db.run(f"{query} ORDER BY id DESC LIMIT 1", table.name).fetchone()
    return Publish(*row) if row else None


def add_publish(
    db: Connection, table: TableName, view: StoreView, fields: list[str], forced: Sequence[str], **cells: Any
) -> None:
    """`forced` has the reasons for which it would have been held."""
    if forced and _can_record_force(db, TableName(table.schema, _OWN[0])):
        cells["forced"] = list(forced)
    attributes = {
        field: {
            s.name: sorted(attributes_of(s.definition, [field])) for s in view.sources() if field in s.definition.fields
        }
        for field in fields
    }
    cells |= {"table_name": table.name, "store": view.store.id, "known_at": view.position, "as_of": view.as_of}
    cells |= {"root": view.store.ledger.entry(view.position).root, "fields": fields}
    cells |= {"attributes": msgspec.json.encode(attributes).decode()}
    places = ", ".join(f"${number}" for number in range(1, len(cells) + 1))
    db.run(
        f"INSERT INTO {TableName(table.schema, _OWN[0]).sql} ({', '.join(cells)}) VALUES ({places})", *cells.values()
    )


def _can_record_force(db: Connection, publishes: TableName) -> bool:
    """A catalogue that 0.1.0 made lacks the column, and only its owner can add it. The delivery says so in any case."""
    relation = db.relation(publishes)
    assert relation
    if "forced" in relation.columns:
        return True
    if not db.owns(relation):
        return False
    db.run(f"ALTER TABLE {publishes.sql} ADD COLUMN forced text[]")
    return True


def write_field_maps(db: Connection, schema: str, view: StoreView) -> dict[str, int]:
    """A source whose map differs from its last version there gets a new one. Returns each source's version."""
    history, current = TableName(schema, _OWN[1]).sql, dict[str, tuple[int, set[tuple[str | None, ...]]]]()
    query = f"SELECT source_key, version, our_field, source_attr, notes, rule_version FROM {history} WHERE store = $1"
    for name, version, *line in db.run(f"{query} ORDER BY version DESC", view.store.id):
        if current.setdefault(name, (version, set()))[0] == version:
            current[name][1].add(tuple(line))
    versions = {}
    for source in view.sources():
        (version, old), new = current.get(source.name, (0, set())), _lines(source)
        versions[source.name] = version + (set(new) != old)
        for line in new if set(new) != old else ():
            if any("\0" in text for text in line if text):
                raise InputError(
                    f"The map of {source.name}.{line[0]} holds a NUL, which PostgreSQL cannot.", "Remove it."
                )
            db.run(
                f"INSERT INTO {history} VALUES ($1, $2, $3, $4, $5, $6, $7)",
                source.name,
                *line,
                version + 1,
                view.store.id,
            )
    return versions


def _lines(source: Source) -> list[tuple[str | None, ...]]:
    definition = source.definition
    return [
        (
            field,
            attribute,
            definition.fields[field].notes,
            definition.fields[field].version if definition.traits.runs_rules else None,
        )
        for field in definition.stated
        for attribute in sorted(attributes_of(definition, [field])) or [None]  # type: ignore[list-item]
    ]
