"""Finding entities by part of an id, by the words of an address, or by a token."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.every_kind import kind_shown
from muniment.explain.search_index import bare, index_of, spaced
from muniment.explain.sharers import why_shared_token
from muniment.model.answers import Why
from muniment.model.overviews import Hit, Hits, Searched
from muniment.model.state import FieldDefinition
from muniment.resolve.find import find_entity
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError

LONGEST = 300
_ADDRESS = re.compile("address|situs|^addr", re.IGNORECASE)
_MAIL = re.compile("mail|owner", re.IGNORECASE)
_LEADING_UNIT = re.compile(r"(?:(?:apt|apartment|unit|suite|ste|flat)\b\.?\s*#?|#)\s*\w+[\s,]+", re.IGNORECASE)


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
    """`search` in each of these kinds. Any entity that matches exactly comes before any that is only near."""
    if len(views) == 1 or token_in(text):
        return search(views[0], text, limit, by_address=by_address(views[0]))
    found = [search(view, text, limit, by_address=by_address(view)) for view in views]
    hits = sorted((hit for one in found for hit in one.hits), key=lambda hit: hit.near)
    matching = [one for one in found if one.exact or any(not hit.near for hit in one.hits)]
    count = sum(one.count for one in found)
    searched = [] if count else [place for one in found for place in one.searched]
    return Hits(count, hits[:limit], exact=len(matching) == 1 and matching[0].exact, searched=searched)


def search(view: StoreView, text: str, limit: int | None, *, by_address: bool = True) -> Hits:
    """The entities that some text could mean: as a token, as part of an id, or as words of an address."""
    if len(text) > LONGEST:
        raise InputError(f"A search may have at most {LONGEST} characters.", "Give an id, an address or a token.")
    if token := token_in(text):
        return hits_of_token(why_shared_token(view, token), limit, names_kinds=bool(view.whole.kinds))
    text, kind = text.strip(), kind_shown(view)
    field = address_field(view.fields) if by_address else None
    index = view.recent(("search", field), partial(index_of, view, field))
    if not text:
        standing = index.filter(index["retired"].is_null())
        return Hits(len(standing), _hits(standing, limit, kind, near=False))

    whole, near = _matching(view, index, text)
    count = len(whole) + len(near)
    if not count:
        addressed = len(index) - index["address"].null_count
        return Hits(0, [], searched=[Searched(kind, len(index), field, addressed)])
    hits = [*_hits(whole, limit, kind, near=False), *_hits(near, limit, kind, near=True)]
    # A lot that took over the address of one that is retired is the one that is meant.
    return Hits(count, hits[:limit], exact=1 in (len(whole), whole["retired"].null_count))


def hits_of_token(answer: Why, limit: int | None, *, names_kinds: bool) -> Hits:
    """The entity that a token is about, or all those that share it."""
    kind = answer.kind if names_kinds else None
    if not answer.shared_by:
        return Hits(1, [Hit(answer.entity, None, kind)], exact=True, token=answer.token)
    hits = [Hit(entity, None, kind) for entity in answer.shared_by.entities]
    return Hits(answer.shared_by.count or len(hits), hits[:limit], token=answer.token)


def _hits(rows: pa.Table, limit: int | None, kind: str | None, *, near: bool) -> list[Hit]:
    listed = rows.slice(0, limit).to_pylist()
    return [Hit(row["entity"], row["address"], kind, near=near, retired=row["retired"]) for row in listed]


def _matching(view: StoreView, index: pa.Table, text: str) -> tuple[pa.Table, pa.Table]:
    """The rows whose whole id or address the text is, and then those that are only near it."""
    whole_id, near_id = _by_id(view, index, text)
    whole_address, near_address = _by_address(index, text)
    whole = _joined(whole_id, whole_address)
    if (named := _named(view, index, text)) is not None:
        return named, _without(_joined(whole, near_id, near_address), named)
    whole = whole.take(pc.sort_indices(whole["retired"].is_valid()))
    return whole, _without(_joined(near_id, near_address), whole)


def _named(view: StoreView, index: pa.Table, text: str) -> pa.Table | None:
    """The row of the entity that has just this id, even if it has ended and so is not in the index."""
    try:
        entity, _ = find_entity(view, text, [])
    except (InputError, NotFoundError):
        return None
    own = index.filter(pc.equal(index["entity"], str(entity)))
    return own or pa.Table.from_pylist([{"entity": str(entity)}], index.schema)


def _without(rows: pa.Table, others: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["entity"], others["entity"])))


def _joined(first: pa.Table, *others: pa.Table) -> pa.Table:
    """Each entity once, where it first comes."""
    for rows in others:
        first = pa.concat_tables([first, _without(rows, first)])
    return first


def _by_id(view: StoreView, index: pa.Table, text: str) -> tuple[pa.Table, pa.Table]:
    """The rows with this id however it is punctuated; and those whose id pads its parts with zeros, or begins so."""
    jurisdiction, slash, rest = text.partition("/")
    if slash and jurisdiction in view.jurisdictions:
        index = index.filter(pc.starts_with(index["entity"], f"{jurisdiction}/"))
        text = rest
    nothing, parts = index.slice(0, 0), _parts(text)
    id = bare(pa.array([text]))[0].as_py()
    if not id:
        return nothing, nothing
    beginning = index.filter(pc.starts_with(index["id"], id))
    same, padded = beginning.filter(pc.equal(beginning["id"], id)), nothing
    if len(parts) > 1:  # borough 1, block 97 and lot 6 is 1000970006
        pattern = "0*".join(bare(pa.array(parts)).to_pylist())
        padded = index.filter(pc.match_substring_regex(index["id"], f"^{pattern}$"))
    alike = _joined(same, padded)

    def is_whole(row: dict[str, str]) -> bool:
        own = _parts(row["entity"].partition("/")[2])
        if len(own) > 1 and len(parts) > 1:
            return own == parts  # 10-14 is not 01-014
        return row["id"] == id and (len(parts) == 1 or len(alike) == len(same))

    whole = alike.filter(pa.array(map(is_whole, alike.to_pylist()), pa.bool_()))
    return whole, _joined(alike, beginning)


def _parts(id: str) -> list[str]:
    return [part.lstrip("0") for part in re.findall(r"[^\W_]+", id.upper())]


def _by_address(index: pa.Table, text: str) -> tuple[pa.Table, pa.Table]:
    """The rows with just this address; and those that have all its words, or else most of its first ones.

    A roll seldom has the flat, the town and the postal code that people paste.
    """
    nothing, words = index.slice(0, 0), _words(text)
    if not words:
        return nothing, nothing
    rows, count = _with_first_words(index, words)
    if count == len(words):
        pattern = " ".join(map(_pattern, words))
        return rows.filter(pc.match_substring_regex(rows["words"], f"^ +{pattern} +$")), rows
    if unit := _LEADING_UNIT.match(text):
        return nothing, _by_address(index, text[unit.end() :])[1]
    if count >= min(2, len(_words(text.partition(",")[0]))) and count:
        return nothing, rows
    return nothing, nothing


def _with_first_words(index: pa.Table, words: list[str]) -> tuple[pa.Table, int]:
    """The rows that have most of the words, counted from the first, and how many that is. The shortest come first."""
    count = 0
    for number, word in enumerate(words, 1):
        pattern = f" {_pattern(word)} "
        if number == len(words) and not word.isdigit():  # the last may be unfinished
            pattern += f"| {word}"
        narrowed = index.filter(pc.match_substring_regex(index["words"], pattern))
        if not narrowed:
            break
        index, count = narrowed, number
    if not count:
        return index.slice(0, 0), 0
    return index.take(pc.sort_indices(pc.utf8_length(index["words"]))), count


def _words(text: str) -> list[str]:
    words: list[str] = spaced(pa.array([re.sub("['’`]", "", text)]))[0].as_py().split()
    return words


def _pattern(word: str) -> str:
    """A word in any of its spellings. The index has a space for the apostrophe of O'Neil or Mary's."""
    spellings = set(_spellings().get(word, {word}))
    spellings.add(re.sub(r"(?<=^[ODL])(?=\D{3})|(?<=\D{3})(?=S$)", " ?", word))
    return f"({'|'.join(sorted(spellings))})"


@cache
def _spellings() -> dict[str, set[str]]:
    from muniment.rules.addresses import ABBREVIATIONS

    groups: dict[str, set[str]] = {}
    for word, usual in ABBREVIATIONS.items():
        groups.setdefault(usual, {usual}).add(word)
    return {word: group for group in groups.values() for word in group}
