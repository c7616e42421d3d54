"""The text that is being erased, and where else it appears. It is only ever in memory."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from urllib.parse import quote, unquote_plus

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.captures import ERASED
from muniment.model.erasure import Mention
from muniment.model.names import MAIN
from muniment.model.state import Part
from muniment.redact.targets import ErasedRecords
from muniment.resolve.telling_words import TellingWords, is_short_name, plain, singulars, split_at_host
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table, raw_name, read_records
from muniment.support.columns import texts, trimmed, whole

_WORD = re.compile(r"[^\W\d_]{3,}")
_SHORT_WORD = re.compile(r"[^\W\d_]{2,}")
_MOST_SEARCHED_WITHIN = 100
_FEW = 20
"""A text that more entities have, such as the name of a town, does not point to one person."""


class Texts:
    """Some texts, to be looked for whatever their letter case."""

    def __init__(self, given: Iterable[str]) -> None:
        self.all = {_folded(text) for text in given if _says_something(text)}
        self._pattern = "|".join(map(_escaped, sorted(self.all, key=len, reverse=True)))
        self._as_words = "|".join(map(_as_whole_words, self.all))
        self._column = texts(self.all)

    def __bool__(self) -> bool:
        return bool(self.all)

    def in_cells(self, cells: pa.Array) -> pa.Array:
        """Which cells hold one of them. Where they are many, only a cell that is one of them counts."""
        if 0 < len(self.all) <= _MOST_SEARCHED_WITHIN:
            return pc.match_substring_regex(cells, self._as_words, ignore_case=True)
        return pc.is_in(pc.utf8_lower(trimmed(cells)), self._column)

    def within(self, text: str) -> list[str]:
        """Those that a text holds."""
        folded = text.lower()
        if _folded(text) in self.all and len(self.all) > _MOST_SEARCHED_WITHIN:
            return [_folded(text)]
        return [own for own in self.all if own in folded and re.search(_as_whole_words(own), folded, re.ASCII)]

    def taken_from(self, text: str) -> str:
        """The text without them."""
        return re.sub(self._pattern, ERASED, text, flags=re.IGNORECASE) if self.all else text

    def without_their_words(self, text: str) -> str:
        """Typed text without them in any order, as in "Mrs Quill" for "QUILL JANE". An address needs two words."""
        given = {form for word in _SHORT_WORD.findall(plain(text)) for form in singulars(word)}
        found = set[str]()
        for words, tells_alone in self._words:
            shared = given & words
            if len(shared) > 1 or tells_alone:
                found |= shared
        found -= {"and", "the", *_SHORT_WORD.findall(ERASED.lower())}

        def left(word: re.Match[str]) -> str:
            return word[0] if found.isdisjoint(singulars(plain(word[0]))) else ERASED

        if not found:
            return self.taken_from(text)
        return _SHORT_WORD.sub(left, self.taken_from(unicodedata.normalize("NFC", text)))

    def without_names(self, text: str) -> str:
        """Text that is about something else, such as a recipient, without any words that point to one of them."""
        if not self._telling.are_in(text):
            return text
        left = self.without_their_words(text)
        return ERASED if left == text else left

    def taken_from_request(self, text: str) -> str:
        """A URL, or another part of a request, without any words that point to one of them."""
        host, rest = split_at_host(text)
        decoded = unquote_plus(rest)
        left = self.taken_from(decoded)
        if self._telling.are_in_request(text):
            left = self.without_their_words(decoded)
            if left == decoded:
                left = f"/{ERASED}" if host else ERASED
        if left == decoded:
            return text
        return host + quote(left, safe="/?&=#,;:") if host else left

    @cached_property
    def _telling(self) -> TellingWords:
        return TellingWords(self.all)

    @cached_property
    def _words(self) -> list[tuple[set[str], bool]]:
        """The words of each text, and whether one of them is enough."""
        found = []
        for own in map(plain, self.all):
            if is_short_name(own):
                found.append((set(_SHORT_WORD.findall(own)), False))
            else:
                found.append((set(_WORD.findall(own)), not re.search(r"\d", own)))
        return found


def _folded(text: str) -> str:
    return text.strip().lower()


def _says_something(text: str) -> bool:
    """A short code or a small number is in every file. A phone's number has more digits."""
    return text != ERASED and len(text.strip()) >= (4 if _WORD.search(text) or is_short_name(text) else 7)


def _escaped(text: str) -> str:
    """For Python and for Arrow alike."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _as_whole_words(text: str) -> str:
    """So that 4 Mill Street is not found in 14 Mill Street."""
    start, end = (r"\b" * (edge.isascii() and edge.isalnum()) for edge in (text[0], text[-1]))
    return f"{start}{_escaped(text)}{end}"


class Search:
    """Looks for the erased texts in the stored cells that will stay. It reads nothing until it is asked."""

    def __init__(self, blobs: Blobs, targets: Sequence[ErasedRecords], columns: Mapping[str, str]) -> None:
        """`columns` has each erased text, with the name of its column."""
        self._blobs, self._targets = blobs, targets
        self.texts = Texts(columns)
        self._columns = {_folded(text): column for text, column in columns.items()}

    @cached_property
    def rare(self) -> Texts:
        """Those that point to the person."""
        holders, crowds = self._found
        common = {text for text, _, _ in crowds}
        return Texts(text for text in self.texts.all - common if len({one.where for one in holders[text]}) <= _FEW)

    @cached_property
    def unshared(self) -> Texts:
        """Those that no surviving cell has."""
        holders, _ = self._found
        return Texts(text for text in self.rare.all if not holders[text])

    def mentions(self) -> list[Mention]:
        """Each entity that has a rare text, and then for each column how many records have a common one."""
        holders, crowds = self._found
        found = {one for text in self.rare.all for one in holders[text]}
        counts = Counter[tuple[str, str, str]]()
        for (text, source, column), count in crowds.items():
            counts[source, column, self._columns[text]] += count
        common = {one for text in self.texts.all - self.rare.all for one in holders[text]}
        return [
            *sorted(found, key=_order),
            *(Mention(f"{count:,} rows of {source}", column, same) for (source, column, same), count in counts.items()),
            *sorted(common - found, key=_order),
        ]

    def mention(self, where: str, column: str, cell: str) -> Iterator[Mention]:
        """If a text that is kept elsewhere holds a rare one, that place."""
        for text in self.rare.within(cell)[:1]:
            yield Mention(where, column, self._columns[text])

    @cached_property
    def _found(self) -> tuple[dict[str, set[Mention]], Counter[tuple[str, str, str]]]:
        """By text, who has it. And for a cell that many rows have, their number, by text, source and column."""
        holders, crowds = defaultdict[str, set[Mention]](set), Counter[tuple[str, str, str]]()
        seen = set()
        for target in self._targets if self.texts else ():
            name = target.definition.name
            for part in (part for source in target.sources for table in source.tables for part in table.parts):
                if (name, part) in seen:
                    continue
                seen.add((name, part))
                for column, cell, entities in self._in_part(target, part):
                    for text in self.texts.within(cell):
                        if len(entities) > _FEW:
                            crowds[text, name, column] += len(entities)
                        else:
                            places = (_entity_in_words(target, entity) for entity in entities)
                            holders[text].update(Mention(where, column, self._columns[text]) for where in places)
        return holders, crowds

    def _in_part(self, target: ErasedRecords, part: Part) -> Iterator[tuple[str, str, Collection[str]]]:
        """Each column and cell that holds one of the texts and will stay, with the entities that have it."""
        raw, records = get_table(self._blobs, part.raw), None
        for slot, attribute in enumerate(target.definition.attributes):
            cells = whole(raw[raw_name(slot)])
            found = self.texts.in_cells(cells)
            if not found.true_count:
                continue
            records = records or read_records(self._blobs, part.records)
            going = texts(key for key, own in target.keys.items() if slot in own.slots)
            found = pc.and_not(found, whole(pc.is_in(records["key"], going)))
            rows = pa.table({"cell": cells, "entity": records["entity"]}).filter(found)
            for row in rows.group_by("cell").aggregate([("entity", "distinct")]).to_pylist():
                yield stamps.cell_in_words(attribute[0]), row["cell"], row["entity_distinct"]


def _entity_in_words(target: ErasedRecords, entity: str) -> str:
    definition = target.definition
    if definition.match.via:
        return f"{definition.name}:{entity}"
    kind = "" if definition.kind == MAIN else f"{definition.kind} "
    return f"{kind}{definition.jurisdiction}/{entity}"


def _order(mention: Mention) -> tuple[str, str, str]:
    return mention.where, mention.column, mention.same_as or ""
