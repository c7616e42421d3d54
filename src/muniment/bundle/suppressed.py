"""The values that a bundle goes without because someone is suppressed."""

import csv
from collections.abc import Collection
from pathlib import Path

from muniment.explain.describe import decisions_behind
from muniment.model.citations import on_one_line
from muniment.model.rules import MATCHED
from muniment.model.tokens import parse
from muniment.model.withheld import WITHHELD
from muniment.resolve.claims import Claim
from muniment.resolve.entities import Entity
from muniment.resolve.view import StoreView

_LONGEST_CELL = 1 << 30


def needs_withheld(view: StoreView, entity: Entity, claim: Claim) -> bool:
    """Whether a claim is withheld, or its proof would hold an address, a reason or a passage that is."""
    mask = view.blobs.mask
    if not mask:
        return False
    for one in claim.with_inputs():
        texts = [one.value]
        if one.decision:
            texts += [one.decision.reason, one.decision.reason_for(parse(one.token).position)]
            texts += [file.name for file in one.decision.evidence]
        elif one.source and one.record:
            own = view.of_kind(one.source.definition.kind)
            texts += [decision.reason for decision in decisions_behind(own, entity, one)]
            if one.source.definition.match.via:
                texts.append(one.record.value(MATCHED))
        if (
            one.source
            and one.field in one.source.definition.cites
            and mask.is_named_in_prose(on_one_line(" ".join(one.raw)))
        ):
            return True
        if WITHHELD in texts:
            return True
    return False


def withhold_in_export(path: Path, cells: Collection[tuple[Entity, str]]) -> None:
    """Rewrite an exported CSV with these entities' fields withheld, as if they had been suppressed themselves."""
    csv.field_size_limit(_LONGEST_CELL)
    exported = path.rename(path.with_suffix(".whole"))
    with exported.open(encoding="utf-8", newline="") as before, path.open("w", encoding="utf-8", newline="") as after:
        rows, writer = csv.reader(before), csv.writer(after, lineterminator="\n")
        header = next(rows)
        writer.writerow(header)
        for row in rows:
            # An apostrophe keeps a spreadsheet from running an id.
            entities = {Entity(row[0], row[1]), Entity(row[0], row[1].removeprefix("'"))}
            for index in range(2, len(header), 2):
                if row[index + 1] != WITHHELD and any((entity, header[index]) in cells for entity in entities):
                    row[index : index + 2] = "", WITHHELD
            writer.writerow(row)
