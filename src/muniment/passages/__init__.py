"""Finds a quote in a document, reads what the passage states, and follows it into another edition.

Start with `document.py`. `quotes.py` finds a quote, `sentences.py` cuts out its passage, `measures.py` reads the
amounts in that, and `anchors.py` looks for it in another edition.

Invariants:
- Nothing here does I/O. `read/documents.py` turns a file into pages.
- Digits never match loosely, and a match never starts or ends inside a word or a number.
- An amount is read from the document's own text, and never from the quote.
- Where several places fit, only a page or the row's own district chooses among them.
"""
