"""A rule while it is being defined: what each of its kinds is given to work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from muniment.model.layout import ReadOptions
from muniment.model.names import Attribute
from muniment.model.rules import RuleDefinition
from muniment.project.settings import MappingSettings, SourceSettings, resolve
from muniment.rules.lookup import RETYPE, open_table
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError
from muniment.support.work import scratch


@dataclass(kw_only=True)
class RuleDraft:
    rule: RuleDefinition
    """The definition so far."""
    given: MappingSettings
    source: SourceSettings
    folder: Path
    """The project's."""
    blobs: Blobs
    names: dict[str, str] = field(default_factory=dict)
    """The file name of each address that the rule reads."""
    date_format: str | None = None
    """The format of the dates that `pivot_year` applies to."""
    fractional: bool = False
    """Its amounts are hardly ever whole, so an integer field rounds them."""
    exchanged: bool = False
    """Its unit may be another currency than the field's, and each record finds its own factor."""

    def change(self, **members: Any) -> None:
        """Set members of the definition."""
        self.rule = replace(self.rule, **members)

    def add_attribute(self, spellings: str | list[str]) -> int:
        """Read one more column, after those that make the value. Returns its index among the rule's columns."""
        self.change(attributes=(*self.rule.attributes, attribute_of(spellings)))
        return len(self.rule.attributes) - 1

    def store_file(self, name: str, what: str = "file") -> str:
        """Store a file of the project's, and give its address. Raises InputError if there is none."""
        path = resolve(self.folder, name)
        if not path.is_file():
            raise InputError(f"there is no {what} {name}.", f"Paths start at {self.folder}.")
        address = self.blobs.put(path.read_bytes())
        self.names[address] = name
        return address

    def store_table(
        self, name: str, options: ReadOptions, columns: Sequence[Attribute], if_a_pdf: str = RETYPE
    ) -> tuple[str, str]:
        """Store a table, and give its address and its reader. Raises InputError if it lacks one of the columns."""
        address = self.store_file(name, "table")
        with scratch() as folder:
            return address, open_table(resolve(self.folder, name), name, options, columns, folder, if_a_pdf).reader

    def require_shapes(self) -> None:
        """Raise InputError unless the rule gives or measures shapes."""
        if not self.rule.spatial:
            advice = 'Give the field `type = "geometry"`, or remove them.'
            raise InputError("`crs` and `geocode` are for shapes.", advice)


def attribute_of(spellings: str | list[str]) -> Attribute:
    """A column, from its name or from the names that it has had."""
    return (spellings,) if isinstance(spellings, str) else tuple(spellings)
