"""Answers in plain language, for readers who have never seen a terminal."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from muniment.explain.basis import is_stamped
from muniment.model import stamps
from muniment.model.answers import NO_VALUE_BY_RULE, FormerEntity, Locator, MatchInfo, Silence, Why
from muniment.model.overviews import Arrival, Searched
from muniment.model.reports import Enclosure
from muniment.model.rules import MATCHED
from muniment.model.stamps import AS_GIVEN
from muniment.model.withheld import WITHHELD
from muniment.support.errors import counted

_SHAPE = re.compile(r"(MULTI)?(POINT|LINESTRING|POLYGON) \(|GEOMETRYCOLLECTION \(")
_SINCE_HELD = {
    "accepted": "It has since been accepted.",
    "replaced": "Another file has since taken its place.",
    "dropped": "It has since been dropped, without ever being used.",
    "withdrawn": "It has since been withdrawn.",
    "purged": "It has since been purged.",
}
_REASONS = {
    "withheld": "it is withheld",
    "quarantined": "what was published could not be used",
    "blank": "it was left blank",
    "vanished": "a later publication no longer has it",
    "withdrawn": "the publication that gave it was withdrawn",
    "unmatched": "a person decided that the record is not about this property",
    "not-yet-effective": "it takes effect on a later date",
    "never-stated": "no source has given one",
    "erased": "it was erased, on a recorded order",
    "purged": "evidence that may have given one was destroyed, on a recorded order",
}
_READ = {
    "text": "taken as it stands",
    "integer": "read as a whole number",
    "decimal": "read as a number",
    "float": "read as a number",
    "boolean": "read as yes or no",
    "date": "read as a date",
    "timestamp": "read as a time",
    "geometry": "read as a shape",
    "domain": "replaced by its label in the publisher’s list of codes",
    "area": "read as a shape, and its area measured",
    "geocode": "sent to a service that finds addresses",
    "python": "put through a program",
    "sql": "put through a formula",
}
_LOST = {
    "source": "its source ranks lower for this item",
    "newest": "it is older",
    "listed": "a later release lists another record in its place",
    "confidence": "it is less certain, or covers less of the property",
    "correction": "a person’s correction comes first",
    "with": "this item is taken from the same record as another, and its record did not give that one",
    "own": "it is from the record of a property that was merged into this one",
    "tie": "nothing told the two apart, so the choice was arbitrary",
}
_WON = {
    "only": "nobody else gives one",
    "source": "its source ranks highest",
    "newest": "it is the newest",
    "listed": "its record was listed last",
    "confidence": "it is the most certain",
    "own": "it is from this property’s own record",
    "correction": "a correction comes first",
    "with": "it comes from the same record as the item that it goes with",
    "tie": "an arbitrary choice in a tie",
}
UNMATCHED = {
    "ambiguous": "could be {candidates}",
    "unit": "is one unit of {candidates}, which is the whole building",
    "no-number": "has no house number, and could be {candidates}",
    "detached": "was detached by a decision, and is attached to no entity",
    "split": "is still with {entity}, which was split",
    "blank": "has no place or address",
    "quarantined": "has a place or address that is in quarantine",
    "not-found": "meets no entity",
}
RECORDS = {
    "added": "added",
    "gone": "gone",
    "absent": "absent, but not known to be gone",
    "into_quarantine": "newly set aside",
    "out_of_quarantine": "no longer set aside",
    "regrouped": "in other rows",
    "changed": "changed",
    "unchanged": "unchanged",
}
"""What became of a record from one release to another."""
CAUSES = {
    "source": "a source said something new",
    "reader": "a file is read differently",
    "rule": "a rule was changed",
    "drift": "a worker made something else of the same text",
    "selection": "the way of choosing among records was changed",
    "match": "a record was matched differently",
    "decision": "a person decided",
}


def label(field: str) -> str:
    """A field's name as a heading: `lot_area_m2` is "Lot area m²"."""
    if field == MATCHED:
        return "Location"
    spaced = field.replace("_", " ").strip()
    return re.sub(r"\b(m|ft)2$", r"\1²", spaced).capitalize()


def unit(text: str) -> str:
    """A unit with its powers raised: `m^2` is `m²`."""
    return text.replace("^2", "²").replace("^3", "³")


def grouped(number: str) -> str:
    """A number with commas between its thousands. Other text stays as it is."""
    found = re.fullmatch(r"(-?)([1-9][0-9]{3,39})(\.[0-9]+)?", number)
    if not found:
        return number
    return f"{found[1]}{int(found[2]):,}{found[3] or ''}"


def times(factor: str) -> str:
    """A fraction as a step of arithmetic: times 0.3048, divided by 43,560, or else times about 10.7639104167."""
    fraction = Fraction(factor)
    digits = Context(prec=12)
    number = grouped(f"{digits.divide(Decimal(fraction.numerator), fraction.denominator):f}")
    if not digits.flags[Inexact]:
        return f"× {number}"
    digits.clear_flags()
    divisor = grouped(f"{digits.divide(Decimal(fraction.denominator), fraction.numerator):f}")
    if not digits.flags[Inexact]:
        return f"÷ {divisor}"
    return f"× about {number}"


def day(moment: str) -> str:
    """The day of a date or time, as in "14 March 2024"."""
    found = date.fromisoformat(moment[:10])
    return f"{found.day} {found:%B} {found.year}"


def clipped(text: str | None, length: int = 80) -> str:
    """Text cut to a length, or a dash for none."""
    if text is None:
        return "—"
    if len(text) <= length:
        return text
    return f"{text[: length - 1]}…"


def reason(name: str | None, silent: Iterable[Silence] = ()) -> str:
    """Why a field has no value, from the name of the reason and what is known of each silent source."""
    if name == "blank" and any(silence.detail.startswith(NO_VALUE_BY_RULE) for silence in silent):
        return NO_VALUE_BY_RULE
    return _REASONS[name or "never-stated"]


def file(answer: Why) -> str:
    """The name of the file or page that a claim was read from."""
    assert answer.capture
    if answer.file and is_stamped(answer):
        return answer.file.name
    return answer.capture.name


def within(locator: Locator) -> str:
    """All of a locator but its last number."""
    outer = [f"{word} {locator[word]}" for word in ("member", "sheet", "page") if word in locator]
    word = next(word for word in ("line", "row", "feature", "match", "record") if word in locator)
    counted = "passage" if word == "match" else word
    return ", ".join([*outer, counted]).removeprefix("member ")


def number(locator: Locator) -> int | str:
    """A locator's last number, such as its line."""
    return next(locator[word] for word in ("line", "row", "feature", "match", "record") if word in locator)


def place(locator: Locator) -> str:
    """Where a record is in its file, as in "sheet Lots, row 12"."""
    return str(locator.get("place") or f"{within(locator)} {number(locator)}")


def match(answer: Why) -> str:
    """A sentence on how a claim's record came to be about its entity."""
    assert answer.match
    by, key = answer.match.by, answer.match.key
    if by.startswith("nothing"):
        return "That record could not be matched to any one property."
    if by.startswith("place"):
        return f"That record’s place on the map meets this property{_coverage(answer.match)}."
    if by.startswith("address"):
        return "That record has this property’s address."
    if by in ("a decision", "the worker's word"):
        who = "a person" if by == "a decision" else "the program that read it"
        return f"That record, {key}, was assigned to this property by {who}."
    if by == "all of its cells" or by.startswith("cells "):
        return "That record has no id, so it stands for a property of its own."
    return f"That record names this property, by {by.partition(' ')[2]}."


def _coverage(match: MatchInfo) -> str:
    share = f"{float(match.confidence):.0%}"
    if match.own_share and float(match.own_share) > float(match.confidence):
        return f", and covers {share} of it once the ground of newer records is left out"
    if match.own_share:
        return f", and covers {float(match.own_share):.0%} of it: {share} with the others that say the same"
    if match.confidence == "1":
        return ""
    return f", and covers {share} of it"


def rule(answer: Why) -> str:
    """A sentence on how the raw text became the value."""
    found = answer.rule
    assert found
    steps = unit("; ".join(found.steps))
    if is_stamped(answer) and answer.basis == "replayable" and found.name == AS_GIVEN:
        return "A program passed it on as it was published."
    if is_stamped(answer) and answer.basis == "replayable":
        return f"A program applied its own step, “{found.name}”. Its code is kept, and a replay can run it."
    if is_stamped(answer):
        return f"A program applied its own step, “{found.name}”. That is its word: its code is kept, but was not run."
    if answer.inputs:
        return f"It is calculated as {steps}."
    how = _READ.get(found.name, "")
    if table := found.table:
        how = f"looked up in the table {table.name}"
        if table.locator:
            how += f", at {place(table.locator)}"
    if steps:
        how += f" ({steps})"
    if found.rate:
        return f"That text is {how}. The rate is {found.rate.detail}, from {found.rate.name}."
    return f"That text is {how}."


def statement(file: str, raw: Mapping[str, str], value: str) -> str:
    """A clause on what a file says, and then on what a rule made of that."""
    if _SHAPE.match(value):
        return f"{file} gives another shape"
    said = quoted_cells(raw)
    if not said:
        return f"{file} leads to {value}"
    if said == value:
        return f"{file} says {value}"
    return f"{file} says {said}, which the rule made {value}"


def quoted_cells(raw: Mapping[str, str]) -> str:
    """Published text in a line. Where there are several cells, each has its column's name."""
    cells = {name: clipped(text.strip(), 60) for name, text in raw.items() if text.strip()}
    if len(cells) == 1:
        return next(iter(cells.values()))
    return ", ".join(f"{name} {text}" for name, text in cells.items())


def renewal(answer: Why) -> Why | None:
    """The claim that took an ended one's place without a break, if it says the same."""
    if not answer.ended or answer.value == WITHHELD:
        return None
    for rival in answer.competing:
        if (rival.value, rival.unit, rival.source) != (answer.value, answer.unit, answer.source):
            continue
        if not answer.source:
            if rival.rule and answer.rule and "correction" not in (rival.rule.name, answer.rule.name):
                return rival
        elif str(rival.effective) <= str(answer.ended.date) and not rival.other_record:
            return rival
    return None


def ending(answer: Why, *, with_detail: bool = True) -> str:
    """Sentences on a claim that has ended, which tell a new value from a mere new token."""
    assert answer.ended
    when = ""
    if answer.ended.date:
        when = f" on {day(answer.ended.date)}"
    if with_detail:
        when += f": {answer.ended.detail}"
    if renewal(answer):
        return f"The value is the same, and its token was replaced{when}."
    in_use = [(rival.value, rival.unit) for rival in answer.competing if rival.status == "preferred"]
    if answer.value != WITHHELD and (answer.value, answer.unit) in in_use:
        return f"The value in use is the same, on other evidence. This claim ended{when}."
    return f"This is no longer the value. It ended{when}."


def standing(answer: Why, *, then: bool = False) -> str:
    """A sentence on why a claim is not the value in use, today or `then`."""
    if answer.ended:
        return ending(answer)
    if answer.status == "competing" and then:
        return f"This was not the value in use then. {outcome(answer)}"
    if answer.status == "competing":
        return f"This is not the value in use. {outcome(answer)}"
    if answer.status == "interim":
        return "This was a step toward another value."
    return "This has yet to take effect."


def chosen(answer: Why) -> str:
    """Why a claim won, as a clause."""
    return _WON[answer.selection.criterion] if answer.selection else ""


def stance(rival: Why, answer: Why) -> str:
    """How a claim stands to the one that was asked about."""
    if rival.other_record or (answer.other_record and rival.source == answer.source):
        return "other record"
    if answer.value is None:
        return "not used"
    return "agrees" if rival.value == answer.value else "disagrees"


def former(entity: FormerEntity) -> str:
    """A sentence on an entity that a claim used to be about."""
    return f"Until {day(entity.until)} this was said of {entity.entity} ({entity.detail})."


def outcome(answer: Why, *, then: bool = False) -> str:
    """A sentence on whether a claim won, today or `then`, and if not, why."""
    if answer.status == "preferred" and then:
        return "It was the one in use then."
    if answer.status == "preferred":
        return "It is the one in use."
    if not answer.selection:
        return ""
    because = _LOST[answer.selection.criterion]
    if answer.other_record:
        return f"It is not the record that speaks for its source, because {because}."
    return f"It was not chosen, because {because}."


def searched(place: Searched) -> str:
    """A sentence on where a search that found nothing looked, in one kind."""
    ids = f"It looked at {counted(place.entities, 'id')}"
    if not place.field:
        return f"{ids}, and at no address: no field that is shown is named like one."
    return f"{ids}, and at the field {place.field}, which {place.addressed:,} of them have."


def while_held(arrival: Arrival) -> str:
    """Sentences on what readers see of a release that its run held."""
    if arrival.status != "held":
        return _SINCE_HELD.get(arrival.status, "")
    if arrival.values_stand:
        return "Its values are in use. Readers still see the old data of the records that it lacks."
    if arrival.follows_another:
        return "Nothing of it is in use, so readers still see the old data."
    return "Nothing of it is in use, and no earlier release of this source is."


def enclosure(item: Enclosure) -> str:
    """A line on one thing that a bundle holds."""
    name = f"{item.name} ({item.source})" if item.source else item.name
    if item.kind == "file":
        return f"All of {name}"
    if not item.places:
        return name if item.kind in ("document", "code") else name[0].upper() + name[1:]
    places = ", ".join(item.places)
    if item.count > len(item.places):
        places = counted(item.count, item.kind)
    line = f"From {name}, {places}: {', '.join(map(stamps.cell_in_words, item.columns))}"
    return f"{line} (personal)" if item.personal else line
