"""Layers through GDAL: shapefiles, GeoPackages, File Geodatabases, FlatGeobuf, GML and KML.

A position is the feature's place, from 1. A shape is given as hex WKB, in the column `geometry`. A table's primary key
is its last column, and a virtual one: an export numbers its rows anew, so that number cannot identify a keyless record.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import fold
from muniment.read import shapefile
from muniment.read.arrow_text import as_text, column_traits_of
from muniment.read.choice import without_helpers
from muniment.read.crs_names import shapes_in
from muniment.read.dbf_cells import Dbf, with_doubtful_commas
from muniment.read.gdal import configured, faults, pyogrio
from muniment.read.header import name_columns
from muniment.read.protocol import GEOMETRY, Batch, ColumnTraits, Member, Sheet, choose
from muniment.support.columns import texts
from muniment.support.errors import UnreadableError, suggest

_BATCH_ROWS = 16_384
_SHAPEFILES = (".shp", ".dbf")
_CURVED = "|".join(f"^01{(k + n).to_bytes(4, 'little').hex()}" for k in range(0, 4000, 1000) for n in range(8, 13))
"""The hex WKB of circular strings, compound curves, curve polygons, multicurves and multisurfaces."""
_GML_MARKUP = re.compile(r"(.*_)?(srsName|srsDimension|lowerCorner|upperCorner)")
"""What GDAL takes for an attribute, though it only describes a feature's bounds."""
_HELPER_LAYER = re.compile(
    r"layer_styles|(qgis|gpkg|gpkgext|gdb|nga|rtree|sqlite)_.*|.*__attach(rel)?|metadata|read_?me", re.IGNORECASE
)


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """One layer of a file. `member` is a scratch copy, whose ending says what format it is in."""
    path = member.path
    if path.suffix == ".kml":
        from muniment.read import kml  # with the readers of XML and JSON, which other layers need not wait for

        return kml.read(member, options, hints)
    with faults():
        if path.suffix == ".gml":
            return _read_gml(path, options, hints)
        if path.suffix in _SHAPEFILES:
            return _read_shapefile(path, options, hints)
        if path.suffix == ".gpkg":
            _admit_mixed_shapes(path)
        # A source's `layer` is for those of its releases that can have several.
        given = None if path.suffix == ".fgb" else options.layer
        layer = _choose_layer(_Layer(path, encoding=options.encoding), given, hints)
        return _sheet(layer, options.encoding, layer.meta["crs"], [])


def _read_shapefile(path: Path, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    shapefile.require_sidecars(path)
    notes = [options.note] if isinstance(options, Layout) else []
    if shapefile.set_aside_broken_prj(path):
        notes.append("its .prj file is damaged")
    encoding = options.encoding
    if encoding is None:
        encoding, note = shapefile.choose_encoding(path)
        notes.append(note)
    layer = _choose_layer(_Layer(path, encoding=encoding), None, hints)
    return _sheet(layer, encoding, layer.meta["crs"], notes)


def _read_gml(path: Path, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    from muniment.read import gml  # with PROJ and the readers of XML, which other layers need not wait for

    prepared = gml.prepare(path, options.encoding or gml.encoding_of_xml(path))
    layer = _choose_layer(_Layer(prepared.path, settings=prepared.settings), options.layer, hints)
    sheet = _sheet(layer, options.encoding, prepared.crs, [])
    # In XML everything is text, so that says nothing of a column's type.
    shapes = {index: sheet.column_traits[index] for index, name in enumerate(sheet.columns) if name == GEOMETRY}
    names = [layer.meta["schema"].names[index] for index in layer.order]
    others = {names.index(name): column for name, column in prepared.others.get(str(layer.name), {}).items()}
    shapes |= {index: shapes_in(column.crs) for index, column in others.items()}

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for batch in sheet.batches(wanted):
            for place, index in enumerate(wanted):
                if index in others:
                    batch.cells[place] = others[index].redeem(batch.cells[place])
                elif sheet.columns[index] == GEOMETRY:
                    batch.cells[place] = gml.without_stand_ins(batch.cells[place])
            yield batch

    return replace(sheet, batches=batches, column_traits=shapes, truncated=prepared.truncated)


def _admit_mixed_shapes(path: Path) -> None:
    """pyogrio refuses a layer of mixed shapes that must have heights. It takes one in which they are optional."""
    try:
        pyogrio.list_layers(path)
    except pyogrio.errors.GeometryError:
        import sqlite3  # which hardly any layer needs

        with suppress(sqlite3.Error), closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.set_authorizer(lambda *call: sqlite3.SQLITE_DENY if call[-1] else sqlite3.SQLITE_OK)  # no triggers
            database.execute(
                "UPDATE gpkg_geometry_columns SET z = 2, m = 2 WHERE upper(geometry_type_name) = 'GEOMETRY'"
            )


@dataclass(frozen=True)
class _Layer:
    path: Path
    name: str | None = None
    encoding: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def meta(self) -> dict[str, Any]:
        with self.open() as (meta, reader):
            return {**meta, "schema": reader.schema}

    @cached_property
    def order(self) -> list[int]:
        """GDAL's index of each column. It gives the primary key first."""
        indexes = list(range(len(self.meta["schema"])))
        if self.path.suffix == ".gml":
            return [index for index in indexes if not _GML_MARKUP.fullmatch(self.meta["schema"].names[index])]
        if self.path.suffix in _SHAPEFILES:
            return indexes[1:]  # the first is the record's number in the .dbf
        if not self._has_keys:
            return indexes
        key, *others = self.meta["schema"].names
        # An unnamed key is only a count of rows, and a key that is a field as well is there already.
        is_new = self.meta["fid_column"] != "OGC_FID" and fold(key) not in map(fold, others)
        if is_new:
            return [*indexes[1:], 0]
        return indexes[1:]

    @cached_property
    def columns(self) -> list[str]:
        names = [self.meta["schema"].names[index] for index in self.order]
        renamed = {GEOMETRY: f"{GEOMETRY}_"}  # an attribute gives way to the shapes
        if self.meta["geometry_type"]:
            renamed[self.meta["geometry_name"] or "wkb_geometry"] = GEOMETRY
        return name_columns([renamed.get(name, name) for name in names])

    @property
    def has_primary_key(self) -> bool:
        return self._has_keys and 0 in self.order

    @cached_property
    def stated_count(self) -> int:
        with configured(self.settings):
            return int(pyogrio.read_info(self.path, layer=self.name, encoding=self._recoding)["features"])

    @cached_property
    def count(self) -> int:
        """A GeoPackage keeps a count of its rows, which programs other than GDAL leave as it was."""
        if self.path.suffix != ".gpkg":
            return self.stated_count
        table = str(self.name).replace('"', '""')
        _, _, _, [counts] = pyogrio.raw.read(self.path, sql=f'SELECT count(*) FROM "{table}" WHERE 1 = 1')
        return int(counts[0])

    @cached_property
    def straightened(self) -> Any:
        """The WKB of every shape, with curves as straight lines."""
        with configured(self.settings):
            _, _, shapes, _ = pyogrio.raw.read(self.path, layer=self.name, encoding=self._recoding, columns=[])
        return shapes

    @contextmanager
    def open(self, where: str | None = None) -> Iterator[tuple[dict[str, Any], Any]]:
        with ExitStack() as stack:
            with configured(self.settings):
                opened = pyogrio.open_arrow(
                    self.path,
                    layer=self.name,
                    encoding=self._recoding,
                    where=where,
                    return_fids=self._has_keys or self.path.suffix in _SHAPEFILES,
                    batch_size=_BATCH_ROWS,
                    use_pyarrow=True,
                    datetime_as_string=True,  # or a time without a zone would be called UTC
                )
                meta, reader = stack.enter_context(opened)
            yield meta, reader

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        first = 1
        dbf = Dbf(self.path.with_suffix(".dbf")) if self.path.suffix in _SHAPEFILES else None
        # GDAL's fastest reader trusts the stated count, and invents or drops rows to meet it. A filter turns it off.
        where = "1 = 1" if self.count != self.stated_count else None
        with faults(), self.open(where) as (_, reader):
            while (features := self._next(reader)) is not None:
                yield self._batch(features, wanted, first, dbf)
                first += len(features)
        if first - 1 < self.count and self.path.suffix not in _SHAPEFILES:  # a dbf counts its deleted rows
            problem = f"only {first - 1:,} of its {self.count:,} features could be read."
            raise UnreadableError(problem, f"Download it again. If that does not help, look at feature {first:,}.")

    def _batch(self, features: pa.RecordBatch, wanted: Sequence[int], first: int, dbf: Dbf | None) -> Batch:
        """The wanted columns as text. `first` is the position of the first of these features."""
        cells = []
        problems = pa.nulls(len(features), pa.string())
        for index in wanted:
            name, column = self.columns[index], features.column(self.order[index])
            if name == GEOMETRY:
                text = self._shapes(column, first - 1)
            elif dbf and not pa.types.is_string(column.type):
                text = dbf.checked(as_text(column), column.type, self.order[index] - 1, features.column(0))
                if pa.types.is_floating(column.type):
                    problems = with_doubtful_commas(problems, text, name)
            else:
                text = self._decoded(column)
                if text.null_count:
                    problem = f'"{name}" is not valid {self.encoding or "utf-8"}; check `encoding`'
                    problems = pc.if_else(text.is_null(), problem, problems)
                    text = text.fill_null("")
            cells.append(text)
        return Batch(pa.arange(first, first + len(features)), cells, problems)

    @property
    def _has_keys(self) -> bool:
        return self.path.suffix in (".gpkg", ".gdb")

    @property
    def _recoding(self) -> str | None:
        """GDAL recodes only shapefiles."""
        return self.encoding if self.path.suffix in _SHAPEFILES else None

    def _next(self, reader: Any) -> pa.RecordBatch | None:
        with configured(self.settings):
            return next(reader, None)

    def _decoded(self, column: pa.Array) -> pa.Array:
        """A column as text, with null for a cell that is not in the layer's encoding."""
        if not pa.types.is_string(column.type):
            column.validate(full=True)
            return as_text(column)
        encoding = "utf-8"
        if self.encoding and not self._recoding:
            encoding = self.encoding
        if encoding == "utf-8":
            with suppress(pa.ArrowInvalid):
                column.validate(full=True)
                return as_text(column)
        return texts(_decode(cell or b"", encoding) for cell in column.view(pa.binary()).to_pylist())

    def _shapes(self, column: pa.Array, start: int) -> pa.Array:
        """GDAL's fast reader keeps curves, and garbles a FlatGeobuf's null shapes. Its slow one does neither."""
        if self.path.suffix == ".fgb":
            return self._straight(start, len(column))
        cells = as_text(column)
        curved = pc.match_substring_regex(cells, _CURVED)
        if not curved.true_count:
            return cells
        return pc.if_else(curved, self._straight(start, len(column)), cells)

    def _straight(self, start: int, rows: int) -> pa.Array:
        return as_text(pa.array(self.straightened[start : start + rows], pa.binary()))


def _decode(cell: bytes, encoding: str) -> str | None:
    try:
        return cell.decode(encoding)
    except UnicodeDecodeError:
        return None


def _sheet(layer: _Layer, encoding: str | None, crs: str | None, notes: list[str | None]) -> Sheet:
    schema, columns = layer.meta["schema"], layer.columns
    by_type = column_traits_of(schema)
    kinds = dict(zip(layer.meta["fields"], layer.meta["ogr_types"], strict=False))
    column_traits = {}
    for index, own in enumerate(layer.order):
        if kinds.get(schema.names[own]) == "OFTDateTime":  # which is read as text
            column_traits[index] = ColumnTraits(declared="timestamp")
        else:
            column_traits[index] = by_type[own]
    if GEOMETRY in columns:
        column_traits[columns.index(GEOMETRY)] = shapes_in(crs)
        if not crs:
            notes = [*notes, "it names no coordinate system, so its shapes need a field of type geometry with `crs`"]
    said = dict.fromkeys(part for note in notes if note for part in note.split("; "))
    layout = Layout(encoding=encoding, layer=layer.name, counts="feature", note="; ".join(said) or None)
    return Sheet(layout, columns, layer.batches, column_traits, virtual=int(layer.has_primary_key))


def _choose_layer(file: _Layer, given: str | None, hints: Sequence[str]) -> _Layer:
    with configured(file.settings):
        layers = {str(name): replace(file, name=str(name)) for name, _ in pyogrio.list_layers(file.path)}
    if given is not None and given not in layers:
        raise UnreadableError(f'it has no layer "{given}".', suggest(given, layers))
    if not layers:
        raise UnreadableError("it has no layers.", "Export or download it again.")
    if given is not None or len(layers) == 1:
        return layers[given or next(iter(layers))]
    columns: dict[str, Sequence[str]] = {name: layer.columns for name, layer in layers.items()}
    columns = without_helpers(columns, hints, filter(_HELPER_LAYER.fullmatch, layers))
    if not hints:
        columns = without_helpers(columns, hints, [name for name in columns if layers[name].count == 0])
    return layers[choose(columns, hints, "layer")]
