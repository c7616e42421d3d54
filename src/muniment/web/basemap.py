"""A background for the maps, from a server of raster tiles that whoever starts the explorer has chosen."""

import re
from typing import NamedTuple

from muniment.support.errors import InputError

_TEMPLATE = re.compile(r"(https?://[A-Za-z0-9.-]+(?::[0-9]{1,5})?)/[!-~]*")


class Basemap(NamedTuple):
    """The address of its tiles, the origin that pages may therefore load from, and whom to credit."""

    url: str
    origin: str
    credit: str


def basemap_at(url: str, credit: str) -> Basemap:
    """Raises InputError unless the address is http or https, with {z}, {x} and {y} after its host."""
    found = _TEMPLATE.fullmatch(url)
    if not found or not all(part in url for part in ("{z}", "{x}", "{y}")):
        advice = "Write it like https://tiles.example/{z}/{x}/{y}.png, with one host and no password."
        raise InputError("The basemap is not the address of raster tiles.", advice)
    return Basemap(url=url, origin=found[1], credit=credit)
