"""From a coordinate system's name to the change that brings its coordinates to longitude and latitude."""

from functools import cache
from typing import Any

import pyproj

from muniment.read.crs_names import DEGREES, short_name
from muniment.support.errors import InputError

_ADVICE = 'Set `crs`, as in "EPSG:2263".'
_MODERN_RADIUS = 6_378_137
"""Of GRS 80 and WGS 84, the ellipsoids of datums that are centred on the earth."""
pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]


@cache
def transformer(source: str, target: str = DEGREES) -> Any:
    """PROJ's own choice, which leaves out the change of datum where it knows none."""
    try:
        return pyproj.Transformer.from_crs(pyproj.CRS(source).to_2d(), target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f'"{source[:60]}" is not a known coordinate system.', _ADVICE) from None


@cache
def to_degrees(source: str, *, chosen: bool) -> Any:
    """The change to longitude and latitude.

    Raises InputError where the datum would be a guess, unless the user has `chosen` this system.
    """
    name = short_name(source)
    approximate = transformer(name)
    system = pyproj.CRS(name).to_2d()
    try:
        return pyproj.Transformer.from_crs(system, DEGREES, always_xy=True, allow_ballpark=False)
    except pyproj.exceptions.ProjError:
        if chosen or _is_centred_on_the_earth(system):
            return approximate
    datum = system.datum.name if system.datum else "none"
    raise InputError(
        f'its coordinate system does not say where on the earth it lies (its datum is "{datum[:60]}"), '
        "so shapes could be hundreds of metres off.",
        _ADVICE,
    )


def _is_centred_on_the_earth(system: pyproj.CRS) -> bool:
    """Such a datum, as China's of 2000, is within a metre or two of WGS 84 though no change is published."""
    ellipsoid, datum = system.ellipsoid, system.datum
    if not (ellipsoid and datum) or ellipsoid.semi_major_metre != _MODERN_RADIUS or not ellipsoid.inverse_flattening:
        return False
    unnamed = any(word in datum.name.lower() for word in ("unknown", "not specified", "not_specified", "undefined"))
    # GRS 80 alone proves nothing: Greece's and Israel's datums shift it.
    return not unnamed or "84" in ellipsoid.name
