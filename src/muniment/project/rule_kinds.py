"""The kinds of rule, by the key that asks for each in muniment.toml.

Each is a class in `rules/kinds/`, named here and imported only when a project file or a stored rule uses it. This is
the one way by which `project` reaches a later part, and it asks of a kind only what `KindOfSetting` lists.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol


class Registration(NamedTuple):
    kind: str
    """Its class, in the module of `rules/kinds/` that is named after its key."""
    member: str
    """The member of `RuleDefinition` that is set in a rule of this kind."""


KINDS = {
    "sql": Registration("SqlKind", member="expression"),
    "python": Registration("PythonKind", member="code"),
    "domain": Registration("DomainKind", member="domain"),
    "measure": Registration("MeasureKind", member="measure"),
    "lookup": Registration("LookupKind", member="lookup"),
    "geocode": Registration("GeocodeKind", member="geocode"),
    "rates": Registration("RatesKind", member="rates"),
    "cite": Registration("CiteKind", member="cite"),
}
"""A rule may be of several kinds, which apply in this order. Those that read its columns come first."""


class KindOfSetting(Protocol):
    """What reading the project file needs of a kind. `rules.kinds.base.RuleKind` describes each member."""

    setting: Any
    replaces_from: bool

    def check(self, setting: Any, given: Any) -> None: ...

    def files(self, setting: Any) -> list[str]: ...


@cache
def kind_named(key: str) -> KindOfSetting:
    """The class of the kind that has this key."""
    kind: KindOfSetting = getattr(import_module(f"muniment.rules.kinds.{key}"), KINDS[key].kind)
    return kind
