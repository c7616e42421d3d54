"""Entities from afar, where their shapes are too small to see: a dot for each small square of the screen."""

import numpy as np
import pyarrow as pa

from muniment.explain.shading import DISPUTED, Shading
from muniment.model.tiles import GeoJSON
from muniment.support.engine import Database
from muniment.tiles.grid import Bounds, degrees, mercator

_SQUARES_ACROSS = 240
"""Of the longer side of the box that is in view."""


def dots(shading: Shading, bounds: Bounds) -> GeoJSON:
    """A feature for each `shade`, with a point for each square in which it is the commonest.

    On a map of disagreement, one disputed entity is enough to give its square that shade.
    """
    west, south, east, north = bounds
    x, y, shades = (shading.shades[name].to_numpy() for name in ("x", "y", "shade"))
    inside = (x >= west) & (x <= east) & (y >= south) & (y <= north)
    longest = np.abs(np.subtract(mercator(west, north), mercator(east, south))).max()
    side = 2.0 ** np.ceil(np.log2(max(longest, 1e-9) / _SQUARES_ACROSS))  # so that panning moves no dot
    columns, rows = np.floor(np.array(mercator(x[inside].astype(float), y[inside].astype(float))) / side)
    order = "count(*) DESC, shade"
    labels = [shade.label for shade in shading.legend.shades]
    if shading.legend.by == "disagreement" and DISPUTED in labels:
        order = f"shade = {labels.index(DISPUTED)} DESC, {order}"
    with Database() as db:
        placed = db.name(pa.table({"x": columns, "y": rows, "shade": shades[inside]}))
        squares = db.rows(
            f"""SELECT shade, x, y FROM {placed} GROUP BY shade, x, y
            QUALIFY row_number() OVER (PARTITION BY x, y ORDER BY {order}) = 1 ORDER BY ALL"""
        )
    points: dict[int, list[list[float]]] = {}
    for shade, column, row in squares:
        centre = degrees((column + 0.5) * float(side), (row + 0.5) * float(side))
        points.setdefault(shade, []).append([round(number, 6) for number in centre])
    features = [
        {"type": "Feature", "geometry": {"type": "MultiPoint", "coordinates": own}, "properties": {"shade": shade}}
        for shade, own in points.items()
    ]
    return {"type": "FeatureCollection", "features": features}
