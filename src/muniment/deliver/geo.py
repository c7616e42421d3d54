"""Exports with shapes: GeoParquet, GeoPackage and GeoJSON, all in longitude and latitude."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import shapely

from muniment.columns import whole
from muniment.deliver.typed import TABLE, delivered, typed_schema
from muniment.errors import InputError
from muniment.extras import needs
from muniment.resolve.moment import Moment
from muniment.rules import geometry
from muniment.work import scratch


def shapes_among(moment: Moment, fields: Sequence[str]) -> list[str]:
    names = [name for name in fields if moment.fields[name].type == "geometry"]
    if not names:
        raise InputError("That format needs a field of type geometry.", "Map one, or export as .parquet or .csv.")
    return names


def with_wkb(batch: pa.Table, names: Sequence[str]) -> pa.Table:
    for name in names:
        binary = pa.array(shapely.to_wkb(geometry.read(whole(batch[name]))).tolist(), pa.binary())
        batch = batch.set_column(batch.schema.get_field_index(name), name, binary)
    return batch


def geoparquet_metadata(names: Sequence[str]) -> dict[str, str]:
    columns = {name: {"encoding": "WKB", "geometry_types": []} for name in names}
    return {"geo": json.dumps({"version": "1.1.0", "primary_column": names[0], "columns": columns})}


def write_layer(moment: Moment, fields: Sequence[str], path: Path, driver: str, suffix: str) -> int:
    """The first geometry field is the layer's shape, and any other is WKT."""
    with needs("gis"):
        import pyogrio
    main, counts = shapes_among(moment, fields)[0], []
    # These formats have only doubles, so a decimal that one would change stays text, as does a time with its zone.
    typed = typed_schema(moment, fields, doubles=True)
    schema = pa.schema([(f.name, pa.string() if pa.types.is_timestamp(f.type) else f.type) for f in typed])
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for batch in delivered(moment, fields, schema):
                counts.append(len(batch))
                yield from with_wkb(batch, [main]).to_batches()
        except Exception as error:  # GDAL would report it as its own
            failures.append(error)

    options = (
        {"FID": "muniment_fid", "GEOMETRY_NAME": main}
        if driver == "GPKG"
        else {"COORDINATE_PRECISION": geometry.PLACES, "RFC7946": "YES"}
    )
    with scratch() as folder:
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(with_wkb(schema.empty_table(), [main]).schema, batches()),
            folder / f"entities{suffix}",
            layer=TABLE,
            driver=driver,
            geometry_name=main,
            geometry_type="Unknown",
            crs=geometry.DEGREES,
            layer_options=options,
        )
        if failures:
            raise failures[0]
        shutil.copyfile(folder / f"entities{suffix}", path)
    return sum(counts)
