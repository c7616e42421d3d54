"""The ways in which files name a coordinate system. Nothing here needs PROJ, and no link is ever followed."""

import re

import msgspec

from muniment.read.protocol import ColumnTraits

DEGREES = "EPSG:4326"
_WEB_MERCATOR = {"900913", "102100", "102113", "3785", "41001"}
_CODE = re.compile(
    r"(?:.*\b(?P<authority>epsg|esri|osgeo|srid)(?:\.xml#|[:/]+(?:[0-9.]+[:/])?))?(?P<code>[0-9]+)(?:/[a-z0-9]*/?)?"
)
_LONGITUDE_AND_LATITUDE = re.compile(r"(.*[:/])?crs:?84h?")
_GERMAN_UTM = re.compile(r"urn:adv:crs:etrs89_utm(3[23])(\*.*)?")


def shapes_in(crs: str | None) -> ColumnTraits:
    """The traits of a column of shapes. Without a system they are only text, until the user names one."""
    return ColumnTraits(crs=crs, declared="geometry" if crs else "text")


def short_name(written: str) -> str:
    """`EPSG:2263` for any URN, address or bare number that means it. Anything else, such as WKT, is left as it is."""
    name = written.strip().lower()
    if len(name) > 200 or re.search(r"[\s,+&]", name):  # a definition, or a compound of several systems
        return written
    if _LONGITUDE_AND_LATITUDE.fullmatch(name):
        return DEGREES
    if name == "osgb:bng":  # the Ordnance Survey's own name for its National Grid
        return "EPSG:27700"
    if german := _GERMAN_UTM.fullmatch(name):
        return f"EPSG:258{german[1]}"
    found = _CODE.fullmatch(name)
    if not found:
        return written
    code = found["code"]
    if code in _WEB_MERCATOR:
        return "EPSG:3857"
    # Esri's own codes are often called EPSG's, whose codes end at 32767.
    if found["authority"] == "esri" or int(code) > 32767:
        return f"ESRI:{code}"
    return f"EPSG:{code}"


def declared_by(holder: object) -> str | None:
    """The system that a JSON object declares in `crs` or `spatialReference`, if it does."""
    if not isinstance(holder, dict):
        return None
    return named_by(holder.get("crs")) or named_by(holder.get("spatialReference"))


def named_by(declaration: object) -> str | None:
    """The system in a declaration. One that is not understood gives a name that PROJ refuses, and never None."""
    if isinstance(declaration, int | float | msgspec.Raw):
        return f"EPSG:{msgspec.json.encode(declaration).decode().removesuffix('.0')}"
    if isinstance(declaration, str) and declaration.isdecimal():
        return f"EPSG:{declaration}"
    if not declaration:
        return None
    if isinstance(declaration, str):
        return declaration
    written = msgspec.json.encode(declaration).decode()
    if not isinstance(declaration, dict):
        return f"declared as {written}"
    if str(declaration.get("type")).endswith("CRS"):
        return written  # PROJJSON
    details = declaration.get("properties")
    if not isinstance(details, dict):
        details = declaration
    for member in ("code", "name", "urn", "latestWkid", "wkid", "wkt2", "wkt", "init", "epsg", "srid", "proj4"):
        if details.get(member):
            return named_by(details[member])
    if link := str(details.get("href") or details.get("url") or ""):
        if short_name(link) == link:
            return f"linked as {link}"
        return short_name(link)
    if any(details.values()):
        return f"declared as {written}"
    return None
