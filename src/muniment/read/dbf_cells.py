"""The cells of a .dbf that GDAL would misread, as they are written.

GDAL makes 309 of `309,92.0`, 1 March of `20200230` and 1970 of `unknown`. It warns of only a few such cells, so each
number, date and logical is checked against the file's own text. One that is kept as written is left to its rule.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.support.columns import may_hold, texts

_DESCRIPTOR = 32
_END_OF_DESCRIPTORS = 0x0D
_INTEGER = r"[-+]?[0-9]+(?:\.0*)?"
_REAL = r"[-+]?(?:0*[0-9]{1,15}|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"
"""Not a whole number of more than 15 digits, such as a parcel's, whose last ones a float would lose."""
_LOGICAL = "[TtYyFfNn]"


class Dbf:
    """A .dbf that is known not to be cut short."""

    def __init__(self, path: Path) -> None:
        data = np.memmap(path, np.uint8, "r")
        header = data[:12].tobytes()
        rows, start, width = (int.from_bytes(header[a:b], "little") for a, b in ((4, 8), (8, 10), (10, 12)))
        self._records = data[start : start + rows * width].reshape(rows, width)
        self._spans: list[slice] = []
        offset = 1  # after the mark of a deleted record
        for at in range(_DESCRIPTOR, start - _DESCRIPTOR + 1, _DESCRIPTOR):
            if data[at] == _END_OF_DESCRIPTORS:
                break
            end = offset + int(data[at + 16])
            self._spans.append(slice(offset, end))
            offset = end

    def checked(self, cells: pa.Array, kind: pa.DataType, field: int, records: pa.Array) -> pa.Array:
        """GDAL's `cells` of a field in some records, both counted from 0, with the misread ones as written."""
        if not len(self._records):
            return cells
        written = self._written(field, records)
        # What GDAL leaves blank is one of the format's ways to write no value: spaces, stars, zeros or "?".
        misread = pc.and_not(pc.not_equal(cells, ""), _is_sound(cells, kind, written))
        if not misread.true_count:
            return cells
        kept = (cell.partition(b"\0")[0].strip().decode("latin-1") for cell in written.filter(misread).to_pylist())
        return pc.replace_with_mask(cells, misread, texts(kept))

    def _written(self, field: int, records: pa.Array) -> pa.Array:
        # A shapefile may have more shapes than records. GDAL leaves their cells blank.
        numbers = np.minimum(records.to_numpy(), len(self._records) - 1)
        block = np.ascontiguousarray(self._records[numbers, self._spans[field]])
        fixed = pa.Array.from_buffers(pa.binary(block.shape[1]), len(block), [None, pa.py_buffer(block)])
        return fixed.cast(pa.binary())


def _is_sound(cells: pa.Array, kind: pa.DataType, written: pa.Array) -> pa.Array:
    if pa.types.is_date(kind):
        return pc.equal(pc.replace_substring(cells, "-", ""), pc.ascii_trim(written.view(pa.string()), " \0"))
    if pa.types.is_integer(kind):  # nearly always written as GDAL gives it, which is quick to see
        same = pc.equal(pc.ascii_lpad(cells, len(written[0].as_py())), written.view(pa.string()))
        if not same.false_count:
            return same
        return _has_form(written, _INTEGER)
    return _has_form(written, _LOGICAL if pa.types.is_boolean(kind) else _REAL)


def _has_form(written: pa.Array, form: str) -> pa.Array:
    return pc.match_substring_regex(written, rf"^ *{form} *(?:\x00|$)")


def with_doubtful_commas(problems: pa.Array, cells: pa.Array, column: str) -> pa.Array:
    """`problems`, and one for each fraction such as `1,500`, which a rule would take for 1500 though it may be 1.5."""
    if not may_hold(cells, b","):
        return problems
    doubtful = pc.match_substring_regex(cells, "^[-+]?[1-9][0-9]{0,2},[0-9]{3}$")
    return pc.if_else(doubtful, f'"{column}" has a comma that may mark decimals or thousands', problems)
