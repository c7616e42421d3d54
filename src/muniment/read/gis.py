"""Shapefiles, GeoPackages, File Geodatabases and FlatGeobuf, through GDAL. A position is the feature's place, from 1.

A shape is given as hex WKB, in the column `geometry`.
"""

import codecs
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from muniment.errors import UnreadableError, suggest
from muniment.extras import needs
from muniment.model.layout import Layout, ReadOptions
from muniment.read.arrow_text import as_text, natures_of
from muniment.read.header import name_columns
from muniment.read.protocol import GEOMETRY, Batch, Member, Nature, Sheet, choose
from muniment.read.text import encoding_of

with needs("gis"):
    import pyogrio
    import pyogrio.errors
    import pyogrio.raw

_FAULTS = (
    pyogrio.errors.DataSourceError,
    pyogrio.errors.DataLayerError,
    pyogrio.errors.CRSError,
    pa.ArrowException,
    OSError,
    ValueError,
)
_BATCH_ROWS = 16_384
_CURVED = "|".join(f"^01{(k + n).to_bytes(4, 'little').hex()}" for k in range(0, 4000, 1000) for n in range(8, 13))
"""The hex WKB of circular strings, compound curves, curve polygons, multicurves and multisurfaces."""


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    with _faults():
        path = member.path
        encoding, note = options.encoding, options.note if isinstance(options, Layout) else None
        if path.suffix in (".shp", ".dbf"):
            _require_sidecars(path)
            encoding, note = (encoding, note) if encoding else _encoding(path)
        else:
            encoding = None
        layers = [str(name) for name, _ in pyogrio.list_layers(path)]
        layer = _choose_layer(path, layers, options.layer, hints, encoding)
        with _open(path, layer, encoding) as (columns, crs, reader):
            natures = natures_of(reader.schema) | (
                {columns.index(GEOMETRY): Nature(crs=crs)} if GEOMETRY in columns else {}
            )

        if GEOMETRY in columns and not crs:
            advice = "it names no coordinate system, so its shapes need a field of type geometry with `crs`"
            note = "; ".join(dict.fromkeys(filter(None, (*(note or "").split("; "), advice))))

    @cache
    def straightened() -> Any:
        return pyogrio.raw.read(path, layer=layer, encoding=encoding, columns=[])[2]

    def cells_of(batch: pa.RecordBatch, index: int, start: int) -> pa.Array:
        """GDAL's fast reader keeps curves, and garbles a FlatGeobuf's null shapes. Its slow one does neither."""
        if columns[index] != GEOMETRY:
            batch.column(index).validate(full=True)
            return as_text(batch.column(index))
        if path.suffix == ".fgb":
            return as_text(pa.array(straightened()[start : start + len(batch)], pa.binary()))
        cells = as_text(batch.column(index))
        if (curved := pc.match_substring_regex(cells, _CURVED)).true_count:
            return pc.if_else(curved, as_text(pa.array(straightened()[start : start + len(batch)], pa.binary())), cells)
        return cells

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first = 1
        with _faults(), _open(path, layer, encoding) as (_, _, reader):
            expected = pyogrio.read_info(path, layer=layer, encoding=encoding)["features"]
            for batch in reader:
                rows, cells = len(batch), [cells_of(batch, index, first - 1) for index in wanted]
                yield Batch(pa.arange(first, first + rows), cells, pa.nulls(rows, pa.string()))
                first += rows
        if first - 1 < expected and path.suffix not in (".shp", ".dbf"):  # a dbf counts its deleted rows
            raise UnreadableError(
                f"only {first - 1:,} of its {expected:,} features could be read.", "Download it again."
            )

    return Sheet(Layout(encoding=encoding, layer=layer, counts="feature", note=note), columns, batches, natures)


@contextmanager
def _faults() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL remarks on ring order, which the geometry rule repairs
            yield
    except _FAULTS as error:
        said = re.sub(r"\S*muniment-\S*/", "", str(error)).split(";")[0].rstrip(".")
        raise UnreadableError(
            f"it cannot be read as a layer: {said}.", "Download it again, or set `encoding`."
        ) from None


@contextmanager
def _open(path: Path, layer: str, encoding: str | None) -> Iterator[tuple[list[str], str | None, Any]]:
    # As text, or a time without a zone would be called UTC.
    opened = pyogrio.open_arrow(
        path, layer=layer, encoding=encoding, batch_size=_BATCH_ROWS, use_pyarrow=True, datetime_as_string=True
    )
    with opened as (meta, reader):
        shapes = (meta["geometry_name"] or "wkb_geometry") if meta["geometry_type"] else None
        names = [
            GEOMETRY if name == shapes else f"{name}_" * (name == GEOMETRY) or name for name in reader.schema.names
        ]
        yield name_columns(names), meta["crs"], reader


def _require_sidecars(path: Path) -> None:
    for suffix in (".shx", ".dbf") if path.suffix == ".shp" else ():
        if not path.with_suffix(suffix).exists():
            raise UnreadableError(f"its {suffix} file is missing.", "Keep a shapefile's files together, or zip them.")
    with path.with_suffix(".dbf").open("rb") as file:
        header = file.read(12)
    rows, start, width = (int.from_bytes(header[a:b], "little") for a, b in ((4, 8), (8, 10), (10, 12)))
    if path.with_suffix(".dbf").stat().st_size < start + rows * width:
        raise UnreadableError("its .dbf file is cut short.", "Download it again.")
    if path.suffix == ".shp":
        with path.open("rb") as file:
            if path.stat().st_size < 2 * int.from_bytes(file.read(28)[24:], "big"):
                raise UnreadableError("its .shp file is cut short.", "Download it again.")


def _encoding(path: Path) -> tuple[str, str | None]:
    """A .cpg is often missing and sometimes false, and whether text is UTF-8 shows in the text itself."""
    declared = None
    if (page := path.with_suffix(".cpg")).exists():
        written = re.sub(r"^(ANSI )?(?=[0-9]+$)", "cp", page.read_text("latin-1").strip()).replace("cp8859", "iso8859_")
        try:
            declared = codecs.lookup(written).name
        except (LookupError, ValueError):
            declared = None
    with path.with_suffix(".dbf").open("rb") as file:
        file.seek(int.from_bytes(file.read(10)[8:], "little"))
        blocks = iter(lambda: file.read(1 << 20), b"")
        words = next(
            (
                re.findall(rb"[!-~\x80-\xff]*[\x80-\xff][!-~\x80-\xff]*", b + file.read(256))
                for b in blocks
                if not b.isascii()
            ),
            [],
        )
    if not words:
        return declared or "utf-8", None
    found = encoding_of(b" ".join(words[:5000]))
    if declared and (found == "utf-8") == (declared == "utf-8"):
        return declared, None
    return (
        found,
        f"its .cpg says {declared}, but its text is {found}"
        if declared
        else f"it has no .cpg, and its text looks like {found}",
    )


def _choose_layer(path: Path, layers: list[str], given: str | None, hints: Sequence[str], encoding: str | None) -> str:
    if given is not None and given not in layers:
        raise UnreadableError(f'it has no layer "{given}".', suggest(given, layers))
    if not layers:
        raise UnreadableError("it has no layers.", "Export or download it again.")
    if given is not None or len(layers) == 1:
        return given or layers[0]
    columns: dict[str, Sequence[str]] = {}
    for layer in layers:
        with _open(path, layer, encoding) as (names, _, _):
            columns[layer] = names
    return choose(columns, hints, "layer")
