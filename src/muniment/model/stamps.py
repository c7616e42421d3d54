"""How a worker's declarations sit among a source's attributes. docs/tokens.md says how they are hashed.

Each field has a cell for its value, one for its step, and one for each raw input. So a declared claim is confirmed,
replaced and ended by the same comparison of cells as any other.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from muniment.model.canonical import short
from muniment.model.names import Attribute
from muniment.model.rules import RuleDefinition, Step

READER = "stamps/1"
INTERIM: Attribute = ("(interim)",)
"""A record's values that a later step replaced, as a JSON list of `Interim`."""
PLACE: Attribute = ("(place)",)
"""Where a record is, in the worker's own words, if no number says it."""
AS_GIVEN = "as given"
"""What the rule of a value that was stamped without one is called."""
AS_TEXT, AS_PARSED = "text", "parsed"
"""How a replay gives a worker's function its cells: as they are stored, or as a parser of JSON would have."""
STEP_ID = 16
REFUSED = " !"
"""In a step's cell, what comes between its rule's id and a reason for quarantine."""
LEFT_OUT = "-"
"""A step's cell where a record neither has the field's attribute nor stamps the field. It quotes nothing."""
WRAPPERS = ("", "attributes.", "properties.")
"""A worker names a feature's attribute without the object that ArcGIS and GeoJSON put it in."""
DRIFT_ADVICE = (
    "Drift is another value from the same raw text and rule, so the worker reads something that is not measured. "
    "Name that file or data in its Rule's `tables`, or that attribute in its field map."
)


class Interim(NamedTuple):
    """A value that a later step of the same record replaced."""

    field: str
    value: str
    step: str
    token: str


def value_cell(field: str) -> Attribute:
    """The attribute that holds a field's declared value."""
    return (f"({field} value)",)


def step_cell(field: str) -> Attribute:
    """The attribute that holds a field's step: see `write_step`."""
    return (f"({field} step)",)


def raw_cell(field: str, index: int, name: str | None = None) -> Attribute:
    """Known by its place, so that an attribute may be renamed. It has no name once the field map drops it."""
    place = f"({field} raw {index})"
    return (name, place) if name else (place,)


def cell_in_words(name: str) -> str:
    """What to call a cell in a sentence. One that a publisher named keeps its name."""
    name = re.sub(r"^\((\w+) value\)$", r"the value of \1", name)
    return re.sub(r"^\((\w+) step\)$", r"the rule and inputs of \1", name)


def is_own(attribute: Attribute) -> bool:
    """Whether a declared attribute has no name from its publisher, as a value or a step has not."""
    return len(attribute) == 1


def step_id(version: str) -> str:
    """The start of a rule's version, by which a step's cell names it."""
    return short(version, STEP_ID)


def write_step(version: str, repeat: int, inputs: Sequence[str]) -> str:
    """A step's cell: its rule's id, any `repeat`, and the tokens that it cites.

    `repeat` counts the run's earlier records with the same key: each was handed tokens of its own.
    """
    words = [step_id(version)]
    if repeat:
        words.append(f"#{repeat}")
    return " ".join([*words, *inputs])


def write_refusal(step: str, reason: str) -> str:
    """The step's cell of a value that went to quarantine. The value's own cell is then blank."""
    return f"{step[:STEP_ID]}{REFUSED}{reason}"


def inputs_of(step: str) -> list[str]:
    """The tokens that a step's cell cites."""
    if REFUSED in step:
        return []
    return [word for word in step.split(" ") if word.startswith("lin:")]


def items(key: str, value: str, step: str, *raw: str) -> list[str]:
    """Blanks at the end are left out, so that a field map can grow without changing earlier tokens."""
    kept = list(raw)
    while kept and not kept[-1]:
        kept.pop()
    return [key, value, step, *kept]


def has_no_rule(rule: RuleDefinition) -> bool:
    """Whether a stamp's value is meant to be its one attribute, in the field's type."""
    return rule.step == Step(AS_GIVEN) and len(rule.attributes) == 1
