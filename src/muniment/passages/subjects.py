"""Whether a passage, with its label and headings, is about another standard than the field that cites it."""

from muniment.passages.anchors import Anchoring
from muniment.passages.measures import measures_in
from muniment.passages.quotes import Occurrence
from muniment.passages.sentences import lead_in, marked_passage
from muniment.passages.standards import named_in, other_standard, standard_of
from muniment.passages.tables import columns_of


def other_subject(text: Anchoring, place: Occurrence, field: str) -> str:
    """The standard that a place is about instead of a field's. Empty unless that is plain."""
    if not standard_of(field):
        return ""
    flow, (start, end) = place.flow, place.spans[-1]
    passage = marked_passage(flow, place.spans)
    columns, headings = columns_of(flow, flow.line_at(end - 1)), text.headings_over(place)
    label = ""
    line = lead_in(flow, start)
    if line is not None and not any(measure.unit for measure in measures_in(flow.line(line))):
        label = flow.line(line)
    nearest = next(filter(named_in, [passage, label, *headings[:1]]), "")
    surroundings = [passage, label, *columns, *headings, *text.words_over(place)]
    return other_standard(field, nearest, "\n".join(surroundings))
