"""How deeply a written shape nests. GEOS reads collections by recursion, and would overflow its stack."""

import struct

import numpy as np

MAX_DEPTH = 100
SHORTEST = 8 * MAX_DEPTH
"""No shorter text can nest more collections than the limit."""
_POINT, _LINE, _POLYGON, _ARC = 1, 2, 3, 8
_HAS_Z, _HAS_M, _HAS_SRID = 1 << 31, 1 << 30, 1 << 29


def is_too_deep(cell: str) -> bool:
    """Whether hex WKB, WKT or JSON nests deeper than the limit."""
    if cell.startswith("0"):
        return _wkb_is_too_deep(cell)
    if cell.count("(") + cell.count("{") <= MAX_DEPTH:
        return False
    letters = np.frombuffer(cell.encode(), np.uint8)
    steps = np.isin(letters, list(b"({")).astype(np.int8) - np.isin(letters, list(b")}"))
    return bool(steps.cumsum().max() > MAX_DEPTH)


def _wkb_is_too_deep(cell: str) -> bool:
    if cell.startswith(("0103000000", "0102000000")):
        return False
    unread = [1]  # how many parts are left at each level
    try:
        data, at, order = bytes.fromhex(cell), 0, "<"
        while unread and len(unread) <= MAX_DEPTH:
            if not unread[-1]:
                unread.pop()
                continue
            unread[-1] -= 1
            order = {0: ">", 1: "<"}.get(data[at], order)
            at, parts = _past_one(data, at + 1, f"{order}I")
            if parts:
                unread.append(parts)
    except (ValueError, IndexError, struct.error):
        return False  # it is no shape, as GEOS will find
    return len(unread) > MAX_DEPTH


def _past_one(data: bytes, at: int, integer: str) -> tuple[int, int]:
    """Where a shape's own bytes end, and how many parts follow them."""
    [code] = struct.unpack_from(integer, data, at)
    at += 8 if code & _HAS_SRID else 4
    dimensions, kind = divmod(code & 0xFFFF, 1000)
    has_z, has_m = bool(code & _HAS_Z or dimensions in (1, 3)), bool(code & _HAS_M or dimensions in (2, 3))
    point = 8 * (2 + has_z + has_m)
    if kind == _POINT:
        return at + point, 0
    [count] = struct.unpack_from(integer, data, at)
    at += 4
    if kind in (_LINE, _ARC):
        return at + count * point, 0
    if kind != _POLYGON:
        return at, count
    for _ in range(count):
        at += 4 + struct.unpack_from(integer, data, at)[0] * point
    return at, 0
