"""Which columns are about people: their names, mailing addresses, phones and e-mail.

A column that is missed can leak, and one that is marked wrongly costs a line of the project file. So a name that speaks
of a person counts unless it also says that the column holds something else, as `owner_type` does.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from muniment.infer.names import words_of
from muniment.infer.people import are_names_of_people
from muniment.infer.table import TextTable
from muniment.support.columns import filled, may_hold


def _any_of(listed: str) -> str:
    return f"(?:{'|'.join(listed.split())})"


# The patterns are tried on a name's words, in lower case and joined by `_`, with `_` at each end. Publishers run words
# together, so a pattern has a `_` only where it could otherwise be a part of some other word.
_PERSON = re.compile(
    _any_of(
        """owner(?!ship) _own_ _own(?:r|n|add|city|st|zip) _ownership_name tax_?payer _txpyr grantor grantee _gr?ntor
        _gr?ntee
        buyer seller purchaser _vend(?:or|ee)_ _agent _broker(?!age) realtor _tenant landlord lessee lessor
        _occupant
        borrower mortgagor trustee _applicant permittee _contact _assessee _proprietor _deed_?holder
        _title_?holder
        _spouse _heirs?_ _resident_name _host_name _party_name _fidu
        proprietaire _proprio acheteur acquereur vendeur locataire titulaire demandeur
        propietari _duen[oa] comprador vendedor _titular contribuyente inquilino arrendatari solicitante
        eigentue?mer besitzer kae?ufer _(?:ver)?mieter _makler _inhaber antragsteller ansprechpartner
        eigenaa?r _(?:ver)?koper _(?:ver)?huurder makelaar gerechtigde aanvrager
        власник орендар(?:_$|і) орендодав землекористувач собственник владел[еь] арендатор правообладател
        w[lł]asciciel najemca _vlastnik proprietari"""
    )
)
_POST = re.compile(
    _any_of(
        """_mail(?!ed|box) mailing _pstl _m_?addr _mcity _mstate _mzip _ml_(?:addr|city|state|zip)
        _bill(?:ing)?_?(?:to_|addr)
        _billing _postal_?addr _c_o_ care_?of_ _return_to_ _attn _attention _po_?box
        adresse_postale correspond[ae]n _domicilio_fiscal _postanschrift _postadres _postfach _postbus"""
    )
)
_CONTACT = re.compile(
    _any_of(
        """_e_?mail email_ courriel _correo phone tele(?:f|ph)oo?n _tel_ _fax_ _mobile_(?:no_|num|$) _movil_ _celular
        _handy_
        _mobiel"""
    )
)
_NAME_OF_A_PERSON = re.compile(
    _any_of(
        """(?:first|last|middle|given|family|maiden)_?name surname _[fl]name_ prenom nom_de_famille apellido
        vorname nachname familienname voornaam voorletters achternaam"""
    )
)
_NAME_OR_ADDRESS = re.compile(
    _any_of("name _nme addr adres street _mail_st_ city state_$ zip postal post_?code _nom_ nombre naam")
)
_SOMETHING_ELSE = re.compile(
    _any_of(
        """type _typ_ class categor _kind_ status _code_ _cd_ id_$ key_$ _mui_ occ(?!upant) flag _flg_ _ind_
        indicator _yn_
        _is_ _has_ absentee count_ _cnt_ ^_(?:num|no|nb|number|total)_(?!tel|phone) percent _pct_ share interest
        date _dt_ _year _yr_
        _since_ _time exempt _amount_ _amt_ _value_ _val_ _price_ _fee_$ _pays_ _paid_ financing concession
        commission
        compensation _assoc _area_ _sqft_ _tipo_ _art_$ _soort _anzahl _aantal _reqd_ required licen[sc]e"""
    )
)
_SITE_ADDRESS = re.compile(
    r"situs|_(site|prop|property|phys|physical|loc|location|parcel)_?(add|street|st_)|_locn_|^_location_$"
)
_BARE_ADDRESS = re.compile(
    r"_(?:(?:add(?:r|ress)?|adr|street|line|ln|city|state|st|zip|postal|code|country)_?)+"  # says not whose it is
)
_PART_OF_ADDRESS = re.compile(r"state|_st_$|_stat?_$|_prov|countr|_cntry")
_BARE_NAME = re.compile(r"_(full_?)?(name|nom|nombre|naam)_")
_SHAPEFILE_LETTERS = 10
_CUT_SHORT = re.compile(r"_(?:ow|owne|taxp|taxpa|taxpay|taxpaye|grante|granto|buye|selle|tenan)_$")
_NUMBERED_NAME = re.compile(r"name[ _]?[1-9]", re.IGNORECASE)

_EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"
# Not 555-123-4567, which is how some counties write a parcel's number.
_PHONE = r"^(?:(?:\+?1 ?)?\([2-9][0-9]{2}\) ?[0-9]{3}[-. ][0-9]{4}|\+[1-9](?:[- ()]{0,2}[0-9]){9,14})$"
_JSON_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(:?)')
_SAMPLE = 1000
_FEW_CODES = 8
_TENURES = 15


def personal_columns(table: TextTable) -> set[str]:
    """The columns that look personal, by their names, their neighbours or their cells."""
    columns = [name for name, traits in table.column_traits.items() if not traits.crs]
    samples = {name: _first_cells(table.cells(name)) for name in columns}
    by_cells = {name for name in columns if _holds_contacts(table.cells(name)) or are_names_of_people(samples[name])}
    by_cells.update(name for name in columns if _nests_personal(samples[name]))
    # `OWNERSHIP` is either a kind of tenure, of which there are few, or the owner's name.
    by_cells.update(name for name in columns if _spelled(name) == "_ownership_" and len(set(samples[name])) > _TENURES)
    codes = {name for name in columns if _are_codes(name, samples[name])}
    found = named_as_personal([name for name in columns if name not in codes], by_cells)
    return found | {name for name in columns if any(_repeats(name, samples[name], samples[other]) for other in found)}


def named_as_personal(columns: list[str], known: Collection[str] = ()) -> set[str]:
    """Of a header, in its order, the `known` columns and those whose names say that they are personal."""
    spelled = {column: _spelled(column) for column in columns}
    found = {column for column in columns if column in known or _is_personal(spelled[column])}
    found.update(
        column for column in columns if len(column) == _SHAPEFILE_LETTERS and _CUT_SHORT.search(spelled[column])
    )

    # In a roll that gives the site's address elsewhere, the `ADDR1` and `CITY` after the owner are where post goes.
    if any(_SITE_ADDRESS.search(spelled[column]) for column in columns if column not in found):
        for before, column in pairwise(columns):
            if before in found and _BARE_ADDRESS.fullmatch(_without_prefix(spelled[column], spelled[before])):
                found.add(column)

    # `NAME` may be a district's or a park's. Next to a mailing address or a phone, it is a person's.
    for column, after in reversed(list(pairwise(columns))):
        if after in found and _BARE_NAME.fullmatch(spelled[column]) and not _PERSON.search(spelled[after]):
            found.add(column)

    # A deed has `NAME1` and `NAME2` for its buyers. A map of regions has them too, but nothing else about people.
    if found:
        found.update(column for column in columns if _NUMBERED_NAME.fullmatch(column))
    return found


def _spelled(column: str) -> str:
    """`Propriétaire 1` is `_proprietaire_`."""
    unaccented = "".join(sign for sign in unicodedata.normalize("NFKD", column) if not unicodedata.combining(sign))
    words = [word for word in words_of(unaccented) if not word.isdigit()]
    return f"_{'_'.join(words)}_"


def _without_prefix(name: str, neighbour: str) -> str:
    """Files that were joined give their columns a prefix: after `_dra_owner_`, `_dra_city_` is `_city_`."""
    prefix = name[: name.find("_", 1)]
    if neighbour.startswith(f"{prefix}_") and not (_BARE_ADDRESS.fullmatch(name) or _SITE_ADDRESS.search(name)):
        return name.removeprefix(prefix)
    return name


def _first_cells(parts: list[pa.Array]) -> list[str]:
    return [cell or "" for part in parts[:1] for cell in part[:_SAMPLE].to_pylist()]


def _are_codes(column: str, cells: list[str]) -> bool:
    """Whether a few short words come again and again. A state or an initial is short too, but says so by its name."""
    name = _spelled(column)
    if any(pattern.search(name) for pattern in (_NAME_OR_ADDRESS, _NAME_OF_A_PERSON, _PART_OF_ADDRESS)):
        return False
    stated = list(filter(None, cells))
    codes = set(stated)
    is_short = all(len(code) <= 4 for code in codes)
    return is_short and 0 < len(codes) <= _FEW_CODES and len(stated) >= max(10, 3 * len(codes))


def _repeats(column: str, cells: list[str], personal: list[str]) -> bool:
    """Whether it is a copy of a personal column. A site's address is not, though most owners live there."""
    same = [cell for cell, other in zip(cells, personal, strict=True) if cell and cell == other]
    if len(set(same)) <= _FEW_CODES or _SITE_ADDRESS.search(_spelled(column)):
        return False
    return len(same) >= 0.95 * sum(map(bool, cells))


def _is_personal(name: str) -> bool:
    if _NAME_OF_A_PERSON.search(name):
        return True
    if not (_PERSON.search(name) or _POST.search(name) or _CONTACT.search(name)):
        return False
    return bool(_NAME_OR_ADDRESS.search(name)) or not _SOMETHING_ELSE.search(name)


def _nests_personal(cells: list[str]) -> bool:
    """Whether they are JSON, such as a list of owners, with an attribute or with texts that look personal."""
    texts = [found for cell in cells if cell.startswith(("[", "{")) for found in _JSON_TEXT.findall(cell)]
    if any(_is_personal(_spelled(name)) for name in {text for text, colon in texts if colon}):
        return True
    by_attribute = defaultdict(list)
    attribute = ""
    for text, colon in texts:
        if colon:
            attribute = text
        else:
            by_attribute[attribute].append(text)
    return any(map(are_names_of_people, by_attribute.values()))


def _holds_contacts(parts: list[pa.Array]) -> bool:
    """Whether any cell has an e-mail address in it, or most of the first cells are phone numbers."""
    for part in parts:
        if may_hold(part, b"@") and pc.any(pc.match_substring_regex(part, _EMAIL)).as_py():
            return True
    for part in parts:
        stated = filled(part)
        if stated.true_count:
            first = part.take(pc.indices_nonzero(stated)[:_SAMPLE])
            return bool(pc.match_substring_regex(first, _PHONE).true_count * 2 > len(first))
    return False
