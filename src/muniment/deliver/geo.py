"""Exports with shapes: GeoParquet, GeoPackage and GeoJSON, all in longitude and latitude."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from muniment.deliver.outgoing import Outgoing
from muniment.rules import geometry
from muniment.support.columns import whole
from muniment.support.errors import InputError
from muniment.support.extras import needs
from muniment.support.work import scratch


def shapes_among(table: Outgoing) -> list[str]:
    """The names of the geometry columns. Raises InputError if there are none."""
    names = [column.name for column in table.columns if column.kind == "geometry"]
    if not names:
        raise InputError("That format needs a field of type geometry.", table.without_shapes)
    return names


def with_wkb(batch: pa.Table, names: Sequence[str]) -> pa.Table:
    """The batch with these columns of WKT turned into WKB."""
    for name in names:
        try:
            shapes = geometry.read(whole(batch[name]))
        except shapely.errors.GEOSException as error:
            problem = f'The column "{name}" is named after a geometry field, but holds other text: {error}.'
            raise InputError(problem, "Give it another name.") from None
        binary = pa.array(shapely.to_wkb(shapes).tolist(), pa.binary())
        batch = batch.set_column(batch.schema.get_field_index(name), name, binary)
    return batch


def geoparquet_metadata(names: Sequence[str]) -> dict[str, str]:
    """The file metadata that marks these columns as shapes. The first is the main one."""
    columns = {name: {"encoding": "WKB", "geometry_types": []} for name in names}
    return {"geo": json.dumps({"version": "1.1.0", "primary_column": names[0], "columns": columns})}


def write_layer(table: Outgoing, path: Path, driver: str, suffix: str) -> int:
    """Write a map layer through GDAL, and return the number of rows. Any geometry field after the first is WKT."""
    with needs("gis"):
        import pyogrio
    main = shapes_among(table)[0]
    counts = []
    schema, rows = table.plainly_typed()
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for batch in rows:
                counts.append(len(batch))
                _refuse_nul(batch)
                yield from with_wkb(batch, [main]).to_batches()
        except Exception as error:  # GDAL would report it as its own
            failures.append(error)

    with scratch() as folder:
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(with_wkb(schema.empty_table(), [main]).schema, batches()),
            folder / f"entities{suffix}",
            layer=table.name,
            driver=driver,
            geometry_name=main,
            geometry_type="Unknown",
            crs=geometry.DEGREES,
            layer_options=_layer_options(driver, schema.names, main),
        )
        if failures:
            raise failures[0]
        shutil.copyfile(folder / f"entities{suffix}", path)
    return sum(counts)


def _layer_options(driver: str, names: Sequence[str], shape: str) -> dict[str, object]:
    if driver != "GPKG":
        return {"COORDINATE_PRECISION": geometry.PLACES, "RFC7946": "YES", "AUTODETECT_JSON_STRINGS": "NO"}
    numbering = "muniment_fid"
    while numbering in map(str.lower, names):  # GDAL would take that column for the features' numbers
        numbering += "_"
    return {"FID": numbering, "GEOMETRY_NAME": shape}


def _refuse_nul(batch: pa.Table) -> None:
    """GDAL would end the text there."""
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if pa.types.is_string(column.type) and pc.any(pc.match_substring(column, "\0")).as_py():
            raise InputError(
                f"A value of {name} holds a NUL, which that format cannot store.",
                "Remove it with a rule or a correction, or write .geoparquet.",
            )
