"""Fixed-width text, cut by the layout in the project file. A position is the line. Padding is not part of a cell."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import Layout, ReadOptions
from muniment.read.protocol import Batch, Member, Sheet
from muniment.read.text import detect_encoding, open_text, refuse_markup
from muniment.support.columns import NO_TEXT, filled, may_hold, texts

_BATCH_ROWS = 65_536
_SHIFTED = "it has a tab, so its columns cannot be counted"


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """The file's lines, each cut into the columns of `layout`."""
    encoding, skipped = options.encoding or detect_encoding(member.path), options.skip_lines or 0
    with open_text(member.path, encoding) as file:
        refuse_markup(file.read(1000))

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        with open_text(member.path, encoding) as file:
            rest, first = islice(file, skipped, None), skipped + 1
            while some := list(islice(rest, _BATCH_ROWS)):
                lines = texts(some)
                if may_hold(lines, b"\0"):  # padding, which takes up a column as a space does
                    lines = pc.replace_substring(lines, "\0", " ")
                lines = pc.utf8_rtrim(lines, " \r\n\x1a")
                kept = filled(lines)
                positions, lines = pa.arange(first, first + len(some)).filter(kept), lines.filter(kept)
                spans = (options.spans[index] for index in wanted)
                cells = [pc.utf8_trim(pc.utf8_slice_codeunits(lines, start - 1, end), " ") for _, start, end in spans]
                yield Batch(positions, cells, pc.if_else(pc.match_substring(lines, "\t"), _SHIFTED, NO_TEXT))
                first += len(some)

    layout = Layout(encoding=encoding, spans=options.spans, skip_lines=options.skip_lines)
    return Sheet(layout, [name for name, _, _ in options.spans], batches)
