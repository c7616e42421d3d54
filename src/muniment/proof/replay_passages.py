"""Replaying one citation: its quote is looked for again in the bytes of the edition that its token names."""

from collections.abc import Sequence

import pyarrow as pa

from muniment.build.citing import passage_cell
from muniment.model.citations import PassageCell
from muniment.passages.districts import narrowings
from muniment.read.documents import stored_document
from muniment.resolve.claims import Claim
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_columns
from muniment.support.columns import texts


def passage_of(claim: Claim) -> PassageCell | None:
    """The passage that a claim's token covers. None if it cites none."""
    cite = claim.mapping and claim.mapping.rule.cite
    if not cite or cite.passage is None:
        return None
    return PassageCell.parse(_cell(claim, cite.passage))


def with_passages(rows: pa.Table, claims: Sequence[Claim]) -> pa.Table:
    """Rows of a file, which has no passages, with those that some claims give. `misquotation` checks them."""
    for field in {claim.field for claim in claims if passage_of(claim)}:
        own = [claim for claim in claims if claim.field == field]
        assert own[0].source
        name = raw_columns(own[0].source.definition, field)[-1]
        cells = {claim.first_stated[1]: str(passage_of(claim)) for claim in own}
        column = texts([cells.get(position, "") for position in rows["position"].to_pylist()])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def misquotation(blobs: Blobs, claim: Claim) -> str | None:
    """Why the document does not have a claim's passage, if it does not."""
    passage = passage_of(claim)
    if not passage:
        return None
    assert claim.source and claim.mapping and claim.mapping.rule.cite
    cite, cited = claim.mapping.rule.cite, claim.source.tables[claim.first_stated[0]].cited
    encodings = {edition.address: edition.encoding for edition in (cited.editions if cited else ())}
    text = stored_document(blobs, passage.address, encodings.get(passage.address))
    places = (one for place in text.occurrences(_cell(claim, cite.quote)) for one in narrowings(place))
    cited_words = passage._replace(other_district="", other_standard="")
    if any(passage_cell(text, passage.address, one) == cited_words for one in places):
        return None
    return f"For {claim.field}, the bytes of {cite.document} do not have the passage that is cited."


def _cell(claim: Claim, attribute: int) -> str:
    assert claim.source and claim.record and claim.mapping
    return claim.record.raw(claim.source.definition.attributes.index(claim.mapping.rule.attributes[attribute]))
