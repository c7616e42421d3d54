"""Documents that are cited: PDF, Word, HTML or plain text, as pages of text."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from muniment.model.layout import Layout, ReadOptions
from muniment.passages.anchors import Anchoring
from muniment.passages.document import Document, PageText
from muniment.read.formats import first_bytes, letters
from muniment.read.markup_text import HEADING, WORD_PARTS, WORD_TEXT, text_of_page, text_of_word
from muniment.read.pdf_text import open_pdf, page_text
from muniment.read.protocol import Member, Row, Sheet, batches_of
from muniment.read.text import detect_encoding, open_text
from muniment.store.blobs import Blobs
from muniment.support.errors import UnreadableError
from muniment.support.work import scratch

MAX_TEXT = 64 << 20
"""Bytes of text or markup."""
_OTHER_FORMAT = "Save it as PDF, .docx, HTML or plain text."


def is_pdf(path: Path) -> bool:
    """Whether a file is one, whatever its name."""
    return b"%PDF-" in first_bytes(path, 1024)


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """A record for each page, with only its number. That shows that the document can be read, and how long it is."""
    if is_pdf(member.path):
        with open_pdf(member.path) as pdf:
            pages = len(pdf)
            _refuse_scan(page.get_textpage().get_text_range() for page in pdf)
    else:
        pages = len(read_document(member.path, options.encoding).pages)
    rows = [Row(number, [str(number)]) for number in range(1, pages + 1)]
    return Sheet(Layout(counts="record", encoding=options.encoding), ["page"], partial(batches_of, rows))


def stored_document(blobs: Blobs, address: str, encoding: str | None = None) -> Anchoring:
    """A stored document. Its text is kept while the process runs, since every citation asks for it."""

    def extract() -> Anchoring:
        with scratch() as folder, blobs.as_file(address, folder) as path:
            return Anchoring(read_document(path, encoding))

    return blobs.recent(("document", address, encoding), extract)


def read_document(path: Path, encoding: str | None = None) -> Document:
    """A file's text. Raises UnreadableError if it has none, or is of another format."""
    if is_pdf(path):
        with open_pdf(path) as pdf:
            pages = [page_text(page.get_textpage()) for page in pdf]
        _refuse_scan(page.text for page in pages)
        return Document(pages)
    text = _text_of(path, encoding).replace("\xad", "").replace("\u200b", "")
    if not text.replace(HEADING, "").strip():
        raise UnreadableError("it has no text.", "Download it again, or save the page from a browser.")
    texts = text.removesuffix("\f").split("\f")
    return Document([_with_headings(page) for page in texts], paged=len(texts) > 1)


def _refuse_scan(pages: Iterable[str]) -> None:
    if not any(text.strip() for text in pages):
        raise UnreadableError("it is a scan without text.", "Run it through OCR, and add the result.")


def _text_of(path: Path, encoding: str | None) -> str:
    start = first_bytes(path, 4096)
    if start.startswith(b"PK\x03\x04"):
        return _text_of_word(path)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise UnreadableError("it is in an old format of Word's, or has a password.", _OTHER_FORMAT)
    _refuse_large(path.stat().st_size)
    with open_text(path, encoding or detect_encoding(path)) as file:
        text = re.sub("\r\n?", "\n", file.read())
    if not re.match(rb"<[!?a-zA-Z]", letters(start)):
        return text
    return text_of_page(text)


def _refuse_large(size: int) -> None:
    if size > MAX_TEXT:
        raise UnreadableError(f"its text is over the limit of {MAX_TEXT >> 20} MB.", "Split it.")


def _text_of_word(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {WORD_TEXT, *set(WORD_PARTS).intersection(archive.namelist())}
            _refuse_large(sum(archive.getinfo(name).file_size for name in names))
            return text_of_word({name: ElementTree.fromstring(archive.read(name)) for name in sorted(names)})
    except KeyError:
        raise UnreadableError("it is an archive or a workbook, and no document.", _OTHER_FORMAT) from None
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, RuntimeError) as error:
        raise UnreadableError(f"the Word file cannot be opened: {error}.", "Download it again.") from None


def _with_headings(text: str) -> PageText:
    headings = {line.replace(HEADING, "").strip() for line in text.split("\n") if HEADING in line}
    return PageText(text.replace(HEADING, ""), headings=headings)
