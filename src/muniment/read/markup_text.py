"""The text of a web page or a Word file, as it reads with whatever is struck out left out.

A heading's line has HEADING in it. A table's row is one line, with a tab before each cell.
"""

import re
from collections.abc import Iterator, Mapping
from html.parser import HTMLParser
from xml.etree.ElementTree import Element

from muniment.passages.words import raised

HEADING = "\x01"
WORD_TEXT = "word/document.xml"
WORD_PARTS = (WORD_TEXT, "word/styles.xml", "word/footnotes.xml", "word/endnotes.xml")
_STRUCK = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE)


def text_of_page(markup: str) -> str:
    """A web page's text."""
    page = _VisibleText()
    page.feed(markup)
    page.close()
    return "".join(page.pieces)


def text_of_word(parts: Mapping[str, Element]) -> str:
    """A Word file's text with tracked changes accepted, and then its notes. `parts` are those of WORD_PARTS it has."""
    reader = _WordText(parts)
    text = "".join(reader.pieces(parts[WORD_TEXT], "\n"))
    for number, note in enumerate(list(reader.notes_used), 1):
        text += f"{raised(str(number))} {''.join(reader.pieces(note, ' '))}\n"
    return text


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.attrib.items() if key.rpartition("}")[2] == name), "")


def _properties(element: Element, path: str) -> dict[str, str]:
    return {_name(one): _attribute(one, "val") for one in element.iterfind(path)}


class _WordText:
    def __init__(self, parts: Mapping[str, Element]) -> None:
        self.notes_used: list[Element] = []
        self._notes: dict[tuple[str, str], Element] = {}
        self._styles: dict[str, dict[str, str]] = {}
        for part in parts.values():
            for element in part:
                if _name(element) in ("footnote", "endnote"):
                    self._notes[f"{_name(element)}Reference", _attribute(element, "id")] = element
                elif _name(element) == "style":
                    self._styles[_attribute(element, "styleId")] = _properties(element, ".//*")

    def pieces(self, element: Element, line_end: str) -> Iterator[str]:
        name = _name(element)
        if name in ("del", "moveFrom", "Fallback", "pPr"):
            return
        if name == "tr":
            for cell in element.iterfind("*"):
                if _name(cell) in ("tc", "sdt"):
                    yield " \t"
                yield from self.pieces(cell, " ")
            yield "\n"
            return
        if name.endswith("noteReference") and (name, _attribute(element, "id")) in self._notes:
            self.notes_used.append(self._notes[name, _attribute(element, "id")])
            yield raised(str(len(self.notes_used)))
        if name == "p" and line_end == "\n" and self._is_heading(element):
            yield HEADING
        styles = {}
        if name == "r":
            own = _properties(element, "{*}rPr/*")
            styles = self._styles.get(own.get("rStyle", ""), {}) | own
        if any(styles.get(hidden) in ("", "1", "true", "on") for hidden in ("strike", "dstrike", "vanish")):
            return
        text = "".join(piece for child in element for piece in self.pieces(child, line_end))
        if styles.get("vertAlign") == "superscript":
            text = raised(text)
        yield text
        if name == "t":
            yield element.text or ""
        yield {"tab": " ", "noBreakHyphen": "-", "br": line_end, "cr": line_end, "p": line_end}.get(name, "")

    def _is_heading(self, paragraph: Element) -> bool:
        own = _properties(paragraph, "{*}pPr/*")
        style = own.get("pStyle", "")
        properties = {"name": style} | self._styles.get(style, {}) | own
        has_level = properties.get("outlineLvl", "9") != "9"  # 9 is body text
        return has_level or bool(re.fullmatch(r"heading ?\d", properties["name"], re.IGNORECASE))


class _VisibleText(HTMLParser):
    _BLOCKS = re.compile(r"p|div|br|li|h\d|d[dt]|section|article|header|footer|blockquote|pre|caption|[ou]l|hr")
    _UNSEEN = ("script", "style", "title", "template", "del", "s", "strike")
    _EMPTY = ("br", "hr", "img", "input", "link", "meta", "col", "wbr")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._open: set[str] = set()
        self._struck_classes: set[str] = set()
        self._struck: list[str] = []
        """The element that a style strikes out, and those that are open within it."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._struck[-1:] == [tag] and tag in ("p", "li", "td", "th", "tr"):  # their end tags may be left out
            self._struck.pop()
        if tag not in self._EMPTY and (self._struck or self._is_struck(dict(attrs))):
            self._struck.append(tag)
        self._open.add(tag)
        self._break_at(tag)
        if tag in ("td", "th"):
            self.pieces.append("\t")
        elif re.fullmatch(r"h[1-6]", tag):
            self.pieces.append(HEADING)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._struck:
            while self._struck.pop() != tag:
                pass
        elif tag in self._open and tag not in self._EMPTY:  # it ends what the struck element is in
            self._struck.clear()
        self._open.discard(tag)
        self._break_at(tag)

    def handle_data(self, data: str) -> None:
        if "style" in self._open:
            for rule in data.split("}"):
                selectors, _, declarations = rule.rpartition("{")
                if _STRUCK.search(declarations):
                    self._struck_classes.update(re.findall(r"\.([\w-]+)\s*(?:,|$)", selectors))
        if self._struck or not self._open.isdisjoint(self._UNSEEN):
            return
        if "pre" not in self._open:
            data = re.sub(r"[ \t\n\f]+", " ", data)
        if "sup" in self._open:
            data = raised(data)
        self.pieces.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![` for a comment, where this parser would raise."""
        return self.parse_bogus_comment(i)

    def _is_struck(self, attributes: Mapping[str, str | None]) -> bool:
        classes = (attributes.get("class") or "").split()
        return bool(_STRUCK.search(attributes.get("style") or "")) or not self._struck_classes.isdisjoint(classes)

    def _break_at(self, tag: str) -> None:
        if tag in ("tr", "table"):
            self._open -= {"td", "th"}
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append(" ")
        elif self._BLOCKS.fullmatch(tag):
            is_in_cell = not self._open.isdisjoint(("td", "th")) and not re.fullmatch(r"h\d", tag)
            self.pieces.append(" " if is_in_cell else "\n")
