"""The little that is read from a web page: its JSON-LD and its canonical address."""

from html.parser import HTMLParser

MAX_HTML = 32 << 20


class HtmlPage(HTMLParser):
    """A page's canonical address and scripts, as `parse_page` finds them."""

    def __init__(self) -> None:
        super().__init__()
        self.canonical: str | None = None
        self.scripts: list[tuple[int, str]] = []
        """Each block of JSON-LD, with its line."""
        self._inside = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "link" and "canonical" in given.get("rel", "").lower().split():
            self.canonical = self.canonical or given.get("href", "").strip() or None
        self._inside = tag == "script" and given.get("type", "").lower().strip().startswith("application/ld+json")
        if self._inside:
            self.scripts.append((self.getpos()[0], ""))

    def handle_data(self, data: str) -> None:
        if self._inside:
            line, text = self.scripts[-1]
            self.scripts[-1] = line, text + data

    def handle_endtag(self, tag: str) -> None:
        self._inside = False

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![` for a comment, where this parser would raise."""
        return self.parse_bogus_comment(i)


def parse_page(text: str) -> HtmlPage:
    """Read a page of HTML."""
    page = HtmlPage()
    page.feed(text)
    page.close()
    return page
