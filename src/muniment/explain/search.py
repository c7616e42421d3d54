"""Finding entities by part of an id, by the words of an address, or by a token."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.every_kind import kind_shown
from muniment.explain.why import why_token
from muniment.model.overviews import Hit, Hits
from muniment.model.state import FieldDefinition
from muniment.resolve.find import find_entity
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError

LONGEST = 300
_ADDRESS = re.compile("address|situs|^addr", re.IGNORECASE)
_MAIL = re.compile("mail|owner", re.IGNORECASE)
_GAP = r"[^\pL\pN]+"
_INDEX = pa.schema([(name, pa.string()) for name in ("entity", "id", "address", "words")])


def address_field(fields: Mapping[str, FieldDefinition]) -> str | None:
    """The text field that, by its name, most likely holds the property's own address."""
    names = [name for name, field in fields.items() if field.type == "text" and _ADDRESS.search(name)]
    return min((name for name in names if not _MAIL.search(name)), key=len, default=None)


def reads_as_address(value: str) -> bool:
    """A field with such a name may hold a list or an object, as JSON."""
    return not value.startswith(("[", "{"))


def token_in(text: str) -> str | None:
    """What is meant as a token in some text, such as a pasted link."""
    found = re.search(r"\blin(?::|%3A)([\w-]*)", text, re.IGNORECASE)
    return f"lin:{found[1]}" if found else None


def search_kinds(
    views: Sequence[StoreView], text: str, limit: int | None, by_address: Callable[[StoreView], bool] = lambda _: True
) -> Hits:
    """`search` in each of these kinds. An entity whose whole id the text is comes before any that it only begins."""
    if len(views) == 1 or token_in(text):
        return search(views[0], text, limit, by_address=by_address(views[0]))
    found = [search(view, text, limit, by_address=by_address(view)) for view in views]
    whole_ids = [hit for one in found if one.exact for hit in one.hits[:1]]
    others = [hit for one in found for hit in one.hits if hit not in whole_ids]
    exact = sum(one.exact for one in found) == 1
    return Hits(sum(one.count for one in found), [*whole_ids, *others][:limit], exact=exact)


def search(view: StoreView, text: str, limit: int | None, *, by_address: bool = True) -> Hits:
    """The entities that some text could mean: as a token, as part of an id, or as words of an address."""
    if len(text) > LONGEST:
        raise InputError(f"A search may have at most {LONGEST} characters.", "Give an id, an address or a token.")
    if token := token_in(text):
        answer = why_token(view, token)
        kind = answer.kind if view.whole.kinds else None
        return Hits(1, [Hit(answer.entity, None, kind)], exact=True, token=answer.token)
    text = text.strip()
    found = _matching(view, text, address_field(view.fields) if by_address else None)
    kind = kind_shown(view)
    hits = [Hit(row["entity"], row["address"], kind) for row in found.slice(0, limit).to_pylist()]
    try:  # it also knows those that have ended
        entity, _ = find_entity(view, text, [])
    except (InputError, NotFoundError):
        return Hits(len(found), hits)
    named = str(entity)
    own = found.filter(pc.equal(found["entity"], named))
    address = own["address"][0].as_py() if own else None
    hits = [Hit(named, address, kind), *(hit for hit in hits if hit.entity != named)]
    return Hits(len(found) - len(own) + 1, hits[:limit], exact=True)


def _matching(view: StoreView, text: str, field: str | None) -> pa.Table:
    """The rows of the index whose id starts like the text, a whole id first, and then those with such an address."""
    index, typed_id = view.recent(("search", field), partial(_index, view, field)), text
    jurisdiction, slash, rest = text.partition("/")
    if slash and jurisdiction in view.jurisdictions:
        index = index.filter(pc.starts_with(index["entity"], f"{jurisdiction}/"))
        typed_id = rest
    id = _bare(pa.array([typed_id]))[0].as_py()
    by_id = index.slice(0, 0)
    if id or not text:
        by_id = index.filter(pc.starts_with(index["id"], id))
    by_id = by_id.take(pc.sort_indices(pc.not_equal(by_id["id"], id)))
    # A roll seldom has the town and postal code that people paste.
    by_address = _addressed(index, text) or _addressed(index, text.partition(",")[0])
    by_address = by_address.filter(pc.invert(pc.is_in(by_address["entity"], by_id["entity"])))
    return pa.concat_tables([by_id, by_address])


def _addressed(index: pa.Table, text: str) -> pa.Table:
    """Every word must be there, in any of its spellings. The last may be unfinished, unless it is a number."""
    words = _spaced(pa.array([text]))[0].as_py().split()
    if not words:
        return index.slice(0, 0)
    for number, word in enumerate(words, 1):
        spellings = [f" {one} " for one in _spellings().get(word, {word})]
        if number == len(words) and not word.isdigit():
            spellings.append(f" {word}")
        index = index.filter(pc.match_substring_regex(index["words"], "|".join(spellings)))
    return index.take(pc.sort_indices(pc.utf8_length(index["words"])))


@cache
def _spellings() -> dict[str, set[str]]:
    from muniment.rules.addresses import ABBREVIATIONS

    groups: dict[str, set[str]] = {}
    for word, usual in ABBREVIATIONS.items():
        groups.setdefault(usual, {usual}).add(word)
    return {word: group for group in groups.values() for word in group}


def _bare(ids: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(pc.replace_substring_regex(pc.utf8_upper(ids), _GAP, ""), "0")


def _spaced(addresses: pa.Array) -> pa.Array:
    words = pc.replace_substring_regex(pc.utf8_upper(addresses), _GAP, " ")
    return pc.binary_join_element_wise("", pc.replace_substring_regex(words, r"(\d)(ST|ND|RD|TH)\b", r"\1"), "", " ")


def _index(view: StoreView, field: str | None) -> pa.Table:
    parts = [_INDEX.empty_table()]
    for batch in preferred_batches(view, [field] if field else [], tokens=False):
        address = batch[f"{field}.value"] if field else pa.nulls(len(batch), pa.string())
        entity = pc.binary_join_element_wise(batch["jurisdiction"], batch["entity"], "/")
        parts.append(pa.table([entity, _bare(batch["entity"]), address, _spaced(address)], schema=_INDEX))
    return pa.concat_tables(parts)
