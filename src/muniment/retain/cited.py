"""An edition of a document cannot go while a table that was checked against it stays."""

from collections.abc import Collection

from muniment.model.captures import Capture
from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.support.errors import ProtectedError


def refuse_cited(view: StoreView, chosen: Collection[tuple[Source, Capture]]) -> None:
    """Raise ProtectedError for such an edition. The table has its passages, and could no longer be replayed."""
    editions = {(source.name, one.address): one for source, one in chosen if source.definition.options.document}
    if not editions:
        return
    going = {(source.name, capture.number) for source, capture in chosen}
    for past in view.revisions():
        for source in past.every_source(withdrawn=True):
            for table in source.tables:
                if not table.cited or (source.name, table.capture) in going:
                    continue
                for edition in table.cited.editions:
                    if capture := editions.get((edition.document, edition.address)):
                        citing = f"{source.name}#{table.capture + 1}"
                        raise ProtectedError(
                            f"{citing} was checked against {capture.name}, and its tables hold passages of that.",
                            f"Withdraw {citing} too, and purge them together.",
                        )
