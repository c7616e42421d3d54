"""Small drawings of shapes, north up and with a scale: a match by place, and an outline that changed.

A sketch is in pixels. A page turns it into SVG, and a report into a picture.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import shapely

from muniment.explain.words import day, label
from muniment.model.answers import Span, Why

WIDTH, HEIGHT, _MARGIN = 320, 220, 30
MOST_DISTRICTS = 8
_METRES_PER_DEGREE = 111_195
_ROUND_LENGTHS = [first * 10**power for power in range(9) for first in (1, 2, 5)]
_LONGEST_BAR = 90
_SURROUNDINGS = 1.4
"""How much further a sketch of a match stands back, so that the ground around the lot shows."""
_SHAPE = re.compile(r"(MULTI)?(POINT|LINESTRING|POLYGON) \(\(*-?[0-9]|GEOMETRYCOLLECTION \(")

Role = Literal["district", "spot", "own", "former"]


class SketchLayer(NamedTuple):
    """One shape of a sketch, and its line in the key."""

    role: Role
    polygons: list[shapely.Polygon]
    label: str


class Sketch(NamedTuple):
    """Layers from the bottom up, and a scale bar that is `bar` pixels long and stands for `distance`."""

    title: str
    layers: list[SketchLayer]
    bar: float
    distance: str


class SketchFrame:
    """A window of WIDTH by HEIGHT pixels around some shapes, which are given in degrees."""

    def __init__(self, shapes: Sequence[shapely.Geometry], *, room: float = 1) -> None:
        west, south, east, north = shapely.total_bounds(shapes).tolist()
        self.centre = (west + east) / 2, (south + north) / 2
        metres = np.array([math.cos(math.radians(self.centre[1])), -1]) * _METRES_PER_DEGREE
        width, height = np.maximum(np.abs([east - west, north - south] * metres), 10) * room
        self.longest_side = float(max(width, height))
        scale = min((WIDTH - 2 * _MARGIN) / width, (HEIGHT - 2 * _MARGIN) / height)
        self._pixels_per_degree = metres * scale
        length = max((length for length in _ROUND_LENGTHS if length * scale <= _LONGEST_BAR), default=1)
        self.bar = round(float(length * scale), 1)
        self.distance = f"{length} m"
        if length >= 1000:
            self.distance = f"{length // 1000:,} km"

    def polygons(self, shape: shapely.Geometry) -> list[shapely.Polygon]:
        """What the window shows of a shape."""
        middle = WIDTH / 2, HEIGHT / 2 - 6
        flat = shapely.transform(shape, lambda points: (points - self.centre) * self._pixels_per_degree + middle)
        visible = shapely.clip_by_rect(flat, -_MARGIN, -_MARGIN, WIDTH + _MARGIN, HEIGHT + _MARGIN)
        parts = shapely.get_parts(shapely.get_parts(visible.simplify(0.2)))
        areas = [_with_area(part) for part in parts if not part.is_empty]
        return [polygon for area in areas for polygon in shapely.get_parts(area)]


def _with_area(part: shapely.Geometry) -> shapely.Geometry:
    """A line becomes a band and a point a dot, so that either can be seen."""
    if part.area:
        return part
    if part.length:
        return part.buffer(2)
    return part.buffer(5)


def _shape(value: str | None) -> shapely.Geometry | None:
    """None for anything else, such as an address or a value that is withheld."""
    if not (value and _SHAPE.match(value)):
        return None
    return shapely.from_wkt(value, on_invalid="ignore")


def _sketch(title: str, frame: SketchFrame, shapes: Sequence[tuple[Role, shapely.Geometry, str]]) -> Sketch:
    layers = [SketchLayer(role, frame.polygons(shape), text) for role, shape, text in shapes]
    return Sketch(title=title, layers=layers, bar=frame.bar, distance=frame.distance)


def sketches_of(answer: Why, history: Sequence[Span] = ()) -> tuple[list[Sketch], list[Sketch]]:
    """The drawings of a value's own evidence, and those of its rivals'. That of a claim which lost says so."""
    own: list[Sketch] = []
    rivals: list[Sketch] = []
    if shape := outlines(answer, history):
        own.append(shape)
    drawn: list[Sketch] = []
    for top in (answer, *answer.competing):
        for claim in _with_inputs(top, set()):
            if claim is top and top is not answer:  # a rival's own match is drawn with the answer's
                continue
            for sketch, claims in _matches_by_place(claim):
                if sketch in drawn:
                    continue
                drawn.append(sketch)
                is_input_of_loser = claim is not top and top.status == "competing"
                if is_input_of_loser or all(one.status == "competing" for one in claims):
                    sketch = sketch._replace(title=f"Not chosen: {sketch.title[0].lower()}{sketch.title[1:]}")
                if top is answer and claims[0] is claim:
                    own.append(sketch)
                else:
                    rivals.append(sketch)
    return own, rivals


def _with_inputs(claim: Why, seen: set[int]) -> Iterator[Why]:
    if id(claim) in seen:  # several claims may share an input
        return
    seen.add(id(claim))
    yield claim
    for item in claim.inputs:
        yield from _with_inputs(item, seen)


def _matches_by_place(answer: Why) -> Iterator[tuple[Sketch, list[Why]]]:
    """A sketch, with its claims, for each source whose records were matched by place to give this value or a rival."""
    together: dict[tuple[str | None, str | None], list[Why]] = {}
    for claim in (answer, *answer.competing):
        if claim.match and claim.match.by.startswith("place") and len(claim.match.claims) == 2:
            own, _ = _sides(claim)
            together.setdefault((claim.source, own.value), []).append(claim)
    for claims in together.values():
        if sketch := _match(claims):
            yield sketch, claims


def _sides(claim: Why) -> tuple[Why, Why]:
    """The entity's own shape, and the one that it met. A reference lists them the other way round from a record."""
    assert claim.match
    first, second = claim.match.claims
    if claim.source:
        return second, first
    return first, second


def _match(claims: Sequence[Why]) -> Sketch | None:
    own = _shape(_sides(claims[0])[0].value)
    met = [(claim, shape) for claim in claims if (shape := _shape(_sides(claim)[1].value)) is not None]
    if own is None or not met:
        return None
    met.sort(key=lambda pair: -_share(pair[0]))
    districts: list[tuple[Role, shapely.Geometry, str]] = []
    spots: list[tuple[Role, shapely.Geometry, str]] = []
    for claim, shape in met[:MOST_DISTRICTS]:
        said = str(claim.value)[:60]
        if not claim.source:  # a reference, whose value is a bare id
            said = f"{label(claim.field)} {said}"
        if _shape(claim.value) is not None:
            said = "Its record"
        if not shape.area:
            spots.append(("spot", shape, f"{said}: the record’s point"))
        elif own.area:
            districts.append(("district", shape, f"{said} covers {_percent(_share(claim))}"))
        else:
            districts.append(("district", shape, f"{said} contains it"))
    title = "Matched by place"
    if claims[0].source:
        title += f" in {claims[0].source}"
    if len(met) > MOST_DISTRICTS:
        title += f": the first {MOST_DISTRICTS} of {len(met):,} records"
    if own.area and sum(_share(claim) for claim, shape in met if shape.area) > 1.005:
        title += ", whose records overlap here"
    frame = SketchFrame([own], room=_SURROUNDINGS)
    if not own.area:  # a point alone has no size to go by
        frame = SketchFrame([own, met[0][1]])
    return _sketch(title, frame, [*districts, ("own", own, claims[0].entity.partition("/")[2]), *spots])


def _share(claim: Why) -> float:
    assert claim.match
    return float(claim.match.own_share or claim.match.confidence)


def _percent(share: float) -> str:
    """A sliver is not rounded to nothing, nor the rest to all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{share:.2%}"
    return f"{share:.0%}"


def _other_shapes(answer: Why, history: Sequence[Span]) -> tuple[list[Span], list[Span]]:
    """The different shapes that a claim's source gave before it and after it, each in order."""
    spans = sorted((span for span in history if span.source == answer.source), key=lambda span: span.effective)
    for place, own in enumerate(spans):
        if (own.token, own.value) == (answer.token, answer.value):
            differs = [span.value != answer.value and bool(_SHAPE.match(span.value)) for span in spans]
            return list(compress(spans[:place], differs)), list(compress(spans[place:], differs[place:]))
    return [], []


def outlines(answer: Why, history: Sequence[Span] = ()) -> Sketch | None:
    """A value that is a shape, over the one before it, or else with the one after it or a rival. None for any other."""
    if _shape(answer.value) is None:
        return None
    earlier, later = _other_shapes(answer, history)
    rivals = [rival for rival in answer.competing if rival.value != answer.value and _shape(rival.value) is not None]
    pairs: list[tuple[Role, str | None, str]] = [("own", answer.value, "")]
    title = "Its shape"
    if earlier:
        before = earlier[-1]
        title = "Before and after"
        pairs = [
            ("former", before.value, f"Before, from {day(before.effective)}"),
            ("own", answer.value, f"After, from {day(str(answer.effective))}: this value"),
        ]
    elif later:
        after = later[0]
        title = "Before and after"
        pairs = [
            ("former", answer.value, f"Before, from {day(str(answer.effective))}: this value"),
            ("own", after.value, f"After, from {day(after.effective)}"),
        ]
    elif rivals:
        title = "Two shapes"
        pairs = [
            ("former", rivals[0].value, f"What {rivals[0].source or 'a correction'} gives"),
            ("own", answer.value, f"This value, from {answer.source or 'a correction'}"),
        ]
    shapes = [(role, shapely.from_wkt(value), text) for role, value, text in pairs]
    return _sketch(title, SketchFrame([one for _, one, _ in shapes]), shapes)
