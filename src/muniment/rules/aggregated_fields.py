"""Which fields aggregates rest on. A source seals their cells apart from its others; see docs/seals.md."""

from collections.abc import Collection, Sequence

from muniment.model.rules import MATCHED
from muniment.model.state import Mapping
from muniment.rules.derived import FieldId


class AggregatedFields:
    """Of one project."""

    def __init__(self, derived: dict[str, dict[str, Mapping]], matched_to: Sequence[tuple[FieldId, str]]) -> None:
        """`matched_to` has each field of a source that is matched by place or address, with the field that is met."""
        self._derived = derived
        self._matched_to = matched_to
        self._all: set[FieldId] = set()
        for kind, mappings in derived.items():
            self._all.update(*(self._beneath((kind, name)) for name, one in mappings.items() if one.rule.over))

    def among(self, kind: str, fields: Collection[str]) -> tuple[str, ...]:
        """Those of a source's fields that any aggregate rests on."""
        own = [name for name in fields if (kind, name) in self._all]
        if own and MATCHED in fields:
            own.append(MATCHED)
        return tuple(sorted(own))

    def _beneath(self, aggregate: FieldId) -> set[FieldId]:
        found: set[FieldId] = set()
        waiting = [aggregate]
        while waiting:
            kind, name = field = waiting.pop()
            if field in found:
                continue
            found.add(field)
            if name in self._derived[kind]:
                waiting += self._derived[kind][name].rule.reads(kind)
            waiting += [(kind, to) for stated, to in self._matched_to if stated == field]
        return found
