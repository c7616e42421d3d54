"""What a column's name says about it. Digits alone cannot tell a ZIP code from a price."""

import re
import unicodedata
from enum import IntEnum
from itertools import takewhile

from muniment.model.names import names_a_row_number


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_PARCEL_IDS = _words(
    """ain apn bbl bfe egrid folio gpin idu lotplan mapblklot nationalcadastralreference parcel parcela
    parcelle parid parno perceel pid pin refcat sbl span spi strap taxkey taxpin tms tmk uprn"""
)
_ID_WORDS = _words(
    """id ids identifier identifiant identificatie identyfikator guid uid uuid key ref reference no nr num number nummer
    numero acct"""
)
_CODE_WORDS = _words(
    """account bin blk book borough boro category cb cbg cd cep cod codigo community council cp ct fax grid insee kode
    lot lsoa municipality naics nbhd neighborhood page plat plz precinct range sec section sheet sic status tel township
    twp unit use version ward zcta"""
)
# Names are often run together, as in "zipcode" or "policeprct".
_CODE_ENDINGS = _words(
    """bbl block class code dist district fips geoid landuse map nbr nr num number nummer phone prct source tract type
    zip zone zoning コード 地番 番号"""
)
_NUMBERED = re.compile(r"(acct|apt|bldg|block|book|condo|deed|doc|house|lot|map|page|permit|plan|st|street|unit)no")
_ALSO_THINGS = _words("block borough district lot municipality section township tract unit zone")
"""After the name of a quantity they say whose it is, as in `area_lot`."""
_QUANTITY_WORDS = _words("age ano fee ft ha lat lng lon m2 sf sq sum tax val x y yr")
_QUANTITY_PARTS = _words(
    """acre amount amt area assess coord cost count depth easting exempt flaeche fläche front hectare height income
    latitude leng longitude northing oppervlak perimeter population preis price prijs prix rent size sqft superficie
    surface total valeur valor value waarde width year"""
)
_NOT_IDS = re.compile(r".*(paid|valid|centroid|heid|iteit)|void|bid|grid|mid|solid|liquid")


class KeyRank(IntEnum):
    """How strongly a name suggests a record's id. The lowest is the strongest."""

    PARCEL_ID = 0
    RELATED_PARCEL_ID = 1
    """Such as `old_pin` or `parent_parcel_id`."""
    PLAIN_ID = 2
    SOME_ID = 3
    ROW_NUMBER = 4
    """A publisher may number its rows afresh in each release."""
    NONE = 5


def words_of(name: str) -> list[str]:
    """`TotalValue_2024` is total, value and 2024."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"m2|[^\W\d_]+|\d+", spaced.lower().replace("#", " no "))


def _letters_of(name: str) -> list[str]:
    return [word for word in words_of(name) if not word.isdigit()]


def _is_id_word(word: str) -> bool:
    return word in _ID_WORDS or (word.endswith("id") and not _NOT_IDS.fullmatch(word))


def _starts_as_id(name: str) -> bool:
    """`id_area` is an id. `ID1 Price` and `ID Prior Sale Price` are prices, under the heading of some record."""
    words = _letters_of(name)
    if words[0] != "id":
        return False
    is_heading = len(words) > 2 or (len(words_of(name)) > 2 and words_of(name)[1].isdigit())
    return not (is_heading and (names_a_quantity(words[-1]) or names_a_date(words[-1])))


def _counts_things(words: list[str]) -> bool:
    """`num_floors` and `number of units` are counts, where `house_num` is a code."""
    return len(words) > 1 and words[0] in ("no", "nb", "num", "number", "nombre", "anzahl", "aantal", "total")


def key_rank(name: str) -> KeyRank:
    """Where a column's name puts it among the candidates for the key."""
    words = _letters_of(name)
    if not words or _counts_things(words):
        return KeyRank.NONE
    if names_a_row_number(name):
        return KeyRank.ROW_NUMBER
    subject = re.sub(r"(?<=.)(identifier|id|number|numb|num|nbr|no|nr|key)$", "", "".join(words))
    if subject in _PARCEL_IDS or "".join(words) in _PARCEL_IDS:
        return KeyRank.PARCEL_ID
    names_an_id = _is_id_word(words[-1]) or _starts_as_id(name) or words[-1].startswith(("nummer", "identifi"))
    if not names_an_id and names_a_quantity(name):  # such as `acres_parcel`
        return KeyRank.NONE
    if words[-1] in _PARCEL_IDS or (names_an_id and _PARCEL_IDS.intersection(words)):
        return KeyRank.RELATED_PARCEL_ID
    if words == ["id"]:
        return KeyRank.PLAIN_ID
    if names_an_id:
        return KeyRank.SOME_ID
    return KeyRank.NONE


def names_a_code(name: str) -> bool:
    """Whether the column labels things, so that adding up its numbers would mean nothing."""
    words = _letters_of(name)
    if not words or _counts_things(words):
        return False
    if key_rank(name) != KeyRank.NONE:
        return True
    # The last word says what a column is: `lot_area` is an area, and `area_code` a code. So does `class at sale`.
    words = list(takewhile(lambda word: word not in ("at", "per"), words)) or words
    last = words[-1]
    if last in _CODE_WORDS or last.endswith(tuple(_CODE_ENDINGS)) or _NUMBERED.fullmatch(last):
        return not (last in _ALSO_THINGS and names_a_quantity(name))
    starts_as_code = words[0] in ("code", "cod", "codigo", "zip", "postal", "postcode", "fips", "parcel")
    starts_as_code |= words[0].startswith(("kod", "kód"))  # as in the Czech "kodobce"
    return starts_as_code and not names_a_quantity(name)


def names_a_quantity(name: str) -> bool:
    """Whether the name speaks of an amount, a size, a year or a coordinate."""
    words = _letters_of(name)
    run_together = re.sub("county|country|account|parent|current", "", "".join(words))
    return bool(_QUANTITY_WORDS.intersection(words)) or any(part in run_together for part in _QUANTITY_PARTS)


def names_a_date(name: str) -> bool:
    """Whether eight digits in this column are meant as a day."""
    words = _letters_of(name)
    return any(word in ("dt", "day", "fecha") or "date" in word or "datum" in word for word in words)
