"""A backfill's rows in the `source_field_map` beside its table. It makes none where the schema has none."""

from muniment.model.deliveries import BackfillPlan
from muniment.postgres import adopted_map, catalogue
from muniment.postgres.connection import Connection, TableName
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError


def write(db: Connection, view: StoreView, plan: BackfillPlan, address: str) -> list[str]:
    """`view` is the plan's. The table's rows are filled by now, so a refusal is returned as a warning."""
    schema = plan.target.schema
    if not db.relation(TableName(schema, adopted_map.NAME)):
        return []
    rows = [
        row._replace(our_field=column)  # the team's map goes by the names of their columns
        for row in catalogue.map_rows(view, [view.source(name) for name in plan.sources])
        for column, field in plan.reading.columns.items()
        if field == row.our_field
    ]
    try:
        with db.refusals(), db.transaction():
            catalogue.take_turn(db, schema)
            if catalogue.has_adopted_map(db, schema):
                return adopted_map.write(db, schema, address, rows)
            catalogue.prepare(db, schema)
            catalogue.write_field_maps(db, schema, StoreView.at(view.store))
    except MunimentError as error:
        return [f"{schema}.{adopted_map.NAME} is not up to date. {error.problem}"]
    return []


def clear(db: Connection, schema: str, addresses: list[str]) -> list[str]:
    """Take these plans' rows out of a team's own map. Returns any warnings."""
    with db.transaction():
        catalogue.take_turn(db, schema)
        if not catalogue.has_adopted_map(db, schema):
            return []
        return [warning for address in addresses for warning in adopted_map.write(db, schema, address, [])]
