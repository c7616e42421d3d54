"""Pictures of a PDF's pages, with some words marked."""

import io
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from muniment.read.pdf_text import Box, boxes_of, open_pdf

_SCALE, _MOST_PIXELS, _MARGIN, _GUTTER = 1.6, 2000, 1.5, 12
_MOST_PAGES = 3
_FILL, _OUTLINE = (255, 214, 0, 80), (176, 92, 0, 255)


def marked_pages(path: Path, runs: Iterable[tuple[int, int, int]]) -> bytes:
    """A PNG of the pages that some runs of characters are on, one above the other. Pages count from 1."""
    spans = defaultdict(list)
    for page, start, end in runs:
        spans[page].append((start, end))
    images = []
    with open_pdf(path) as document:
        for number in sorted(spans)[-_MOST_PAGES:]:
            page = document[number - 1]
            images.append(_marked(page, _joined(boxes_of(page.get_textpage(), spans[number]))))
    size = max(image.width for image in images), sum(image.height + _GUTTER for image in images) - _GUTTER
    whole, top = Image.new("RGB", size, "lightgray"), 0
    for image in images:
        whole.paste(image, (0, top))
        top += image.height + _GUTTER
    data = io.BytesIO()
    whole.save(data, "PNG")
    return data.getvalue()


def _joined(boxes: Iterable[Box]) -> list[Box]:
    """Boxes that stand side by side on a line become one."""
    found: list[Box] = []
    for left, bottom, right, top in boxes:
        last = found[-1] if found else None
        if (
            last
            and bottom < last[3]
            and top > last[1]
            and -2 < left - last[2] < max(top - bottom, last[3] - last[1]) * 1.5
        ):
            found[-1] = last[0], min(bottom, last[1]), right, max(top, last[3])
        else:
            found.append((left, bottom, right, top))
    return found


def _marked(page: Any, boxes: Iterable[Box]) -> Image.Image:
    bitmap = page.render(scale=min(_SCALE, _MOST_PIXELS / max(page.get_size())))
    place = bitmap.get_posconv(page).to_bitmap
    image: Image.Image = bitmap.to_pil().convert("RGB")
    draw = ImageDraw.Draw(image, "RGBA")
    for left, bottom, right, top in boxes:
        (x0, y0), (x1, y1) = place(left - _MARGIN, top + _MARGIN), place(right + _MARGIN, bottom - _MARGIN)
        draw.rectangle((min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)), fill=_FILL, outline=_OUTLINE, width=1)
    return image
