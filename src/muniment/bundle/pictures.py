"""A sketch as a PNG, since a report may hold no markup that draws."""

import io
from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import shapely
from PIL import Image, ImageDraw, ImageFont

from muniment.explain.sketches import HEIGHT, WIDTH, Sketch

_SCALE = 4
"""It is drawn so many times larger and then halved, which smooths its edges."""
_INK, _FORMER = "#1d2327", "#c2410c"
_TINTS = {
    "blue": "#a9c8de",
    "yellow": "#f0d699",
    "green": "#b0d3b8",
    "purple": "#cdb9dc",
    "red": "#ebb3a4",
    "brown": "#c7b192",
    "pink": "#f3cfdd",
    "grey": "#cfd3d6",
}


class Picture(NamedTuple):
    """A PNG in base 64, and a key to it in words."""

    title: str
    png: str
    key: list[str]


def picture(sketch: Sketch) -> Picture:
    """Draw a sketch. Its labels stay text, beside it, since they may be in any script."""
    image = Image.new("RGB", (WIDTH * _SCALE, HEIGHT * _SCALE), "white")
    pen = ImageDraw.Draw(image)
    tints, key = iter(_TINTS.items()), []
    for layer in sketch.layers:
        if layer.role == "district":
            look, colour = next(tints)
            _fill(image, layer.polygons, colour)
            _stroke(pen, layer.polygons, "white", width=1)
        elif layer.role == "spot":
            look = "orange dot"
            _fill(image, layer.polygons, _FORMER)
        elif layer.role == "former":
            look = "orange line"
            _stroke(pen, layer.polygons, _FORMER, width=3)
        else:
            look = "black line"
            _stroke(pen, layer.polygons, _INK, width=1.5)
        if layer.label:
            key.append(f"{layer.label} ({look})")
    bar = [(14, 202), (14, 206), (14 + sketch.bar, 206), (14 + sketch.bar, 202)]
    pen.line(_scaled(bar), _INK, _SCALE)
    font = ImageFont.load_default(9 * _SCALE)
    pen.text(((20 + sketch.bar) * _SCALE, 198 * _SCALE), f"{sketch.distance}    North is up", _INK, font)
    file = io.BytesIO()
    image.reduce(2).quantize(64).save(file, "PNG")
    return Picture(title=sketch.title, png=b64encode(file.getvalue()).decode(), key=key)


def _scaled(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(x * _SCALE, y * _SCALE) for x, y in points]


def _fill(image: Image.Image, polygons: Sequence[shapely.Polygon], colour: str) -> None:
    """Through a mask, so that a hole shows what lies under it. An island in a hole is smaller, and so comes later."""
    mask = Image.new("1", image.size)
    pen = ImageDraw.Draw(mask)
    for polygon in sorted(polygons, key=lambda one: -one.envelope.area):
        pen.polygon(_scaled(polygon.exterior.coords), fill=1)
        for hole in polygon.interiors:
            pen.polygon(_scaled(hole.coords), fill=0)
    image.paste(colour, mask=mask)


def _stroke(pen: ImageDraw.ImageDraw, polygons: Sequence[shapely.Polygon], colour: str, *, width: float) -> None:
    for polygon in polygons:
        for ring in shapely.get_rings(polygon):
            pen.line(_scaled(ring.coords), colour, round(width * _SCALE), joint="curve")
