"""Files or pages at plain addresses, and the further pages that they link to."""

import re
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import httpx
from msgspec.structs import replace

from muniment.acquire.failures import RefusalError, fit_to_keep
from muniment.acquire.http import Client, Downloaded, same_origin
from muniment.acquire.plan import Fetched, FetchPlan
from muniment.model.captures import Exchange
from muniment.project.urls import VARIABLE
from muniment.support.work import scratch

MAX_FOLLOWED = 9_999
"""Members are read in the order of their names, which begin with four digits."""


def authorise(token: str) -> dict[str, str]:
    """The headers that carry a token."""
    return {"Authorization": f"Bearer {token}"}


def name_of(url: str) -> str:
    """A safe file name for what is at an address."""
    parts = urlsplit(url)
    name = re.sub(r"[/\\\x00-\x1f]", "_", unquote(PurePosixPath(parts.path).name))
    return name[:100].lstrip(".") or str(parts.hostname)


def fetch(client: Client, plan: FetchPlan) -> Fetched:
    """Each address in turn, followed by its next pages."""
    urls, feed = plan.origin.urls, _Feed(client, plan)
    for number, url in enumerate(urls):
        if feed.is_full():
            feed.shortfall = f"a trial of {number} of {len(urls)} files"
            break
        feed.take(url)
    files = []
    for number, file in enumerate(feed.files, 1):
        # A feed's own name, such as search.php, would hide its pages from the readers.
        name = "page" if feed.followed else name_of(file.url)
        if len(urls) > 1 or feed.followed:
            name = f"{number:04d}-{name}"
            if "html" in file.headers.get("content-type", ""):
                name += ".html"
        files.append(replace(file, name=name))
    return Fetched(files, [], feed.shortfall)


class _Feed:
    def __init__(self, client: Client, plan: FetchPlan) -> None:
        self._client = client
        self._plan = plan
        self.files: list[Exchange] = []
        self.followed: set[str] = set()
        """The addresses in the store of the pages that links led to."""
        self.shortfall: str | None = None

    def is_full(self) -> bool:
        return self._plan.limit is not None and len(self.files) >= self._plan.limit

    def take(self, url: str) -> None:
        page = self._download(url, self._earlier(url))
        if page.exchange.address in self.followed:
            return
        self.files.append(page.exchange)
        try:
            self._follow(url, page)
        except RefusalError as error:
            self.shortfall = f"the next page was not fetched: {fit_to_keep(error.problem).rstrip('.')}"
        except (httpx.InvalidURL, UnicodeError):
            self.shortfall = "the next page was not fetched: its link is not an address"

    def _follow(self, url: str, page: Downloaded) -> None:
        """Raises RefusalError where there is a next page that cannot be had."""
        home = httpx.URL(self._client.credentials.fill(url))
        visited, contents = {home}, {page.exchange.address}
        while link := page.next_link or self._link_in(page.exchange):
            target = httpx.URL(page.location).join(link).copy_with(fragment=None)
            if target in visited:
                raise RefusalError("its link leads back to an earlier page.")
            if any(target == self._client.credentials.fill(listed) for listed in self._plan.origin.urls):
                return
            if not same_origin(target, home) or target.userinfo:
                raise RefusalError("its link leads to another scheme, host or port.")
            if self.is_full():
                self.shortfall = f"a trial of {len(self.files)} of its pages"
                return
            if len(self.files) >= MAX_FOLLOWED:
                raise RefusalError(f"there are more than the limit of {MAX_FOLLOWED:,} pages.")
            visited.add(target)
            page = self._download(_as_template(target, url), None)
            if page.exchange.address in contents:
                raise RefusalError("its link leads to an earlier page again.")
            contents.add(page.exchange.address)
            self.followed.add(page.exchange.address)
            self.files.append(replace(page.exchange, url=self._client.credentials.hide(page.exchange.url)))

    def _download(self, url: str, earlier: Exchange | None) -> Downloaded:
        if self.followed:  # nobody knows how many more links there are
            self._plan.progress(self._plan.task, 0, None)
        else:
            self._plan.progress(self._plan.task, len(self.files), len(self._plan.origin.urls))
        return self._client.file(url, self._plan.objects.drafts, earlier)

    def _earlier(self, url: str) -> Exchange | None:
        """The last reply from this address, if its ETag can vouch for it and its bytes are still whole."""
        for file in self._plan.earlier:
            # "Not modified" need not repeat a Link header, so a page that had one to the next is always fetched.
            linked = "next" in file.headers.get("link", "").lower()
            etag = file.headers.get("etag", "")
            if file.url == url and etag and etag.isascii() and not linked:
                if self._client.blobs.problem(file.address):
                    return None
                return file
        return None

    def _link_in(self, file: Exchange) -> str | None:
        blobs = self._client.blobs
        # Only a JSON object has one, and any other file is not worth copying out of the store.
        start = next(blobs.chunks(file.address), b"")[:4096]
        if not start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{"):
            return None
        with scratch() as folder, blobs.as_file(file.address, folder) as path:
            return self._plan.next_link(path)


def _as_template(target: httpx.URL, first: str) -> str:
    """A link, with the credentials of the first page's address if it lacks them."""
    # The server wrote it, so a ${NAME} in it must not be filled in from the environment.
    url = str(target).replace("${", "$%7B")
    for name, value in parse_qsl(urlsplit(first).query):
        if VARIABLE.fullmatch(value) and name not in target.params:
            joint = "&" if "?" in url else "?"
            url += f"{joint}{quote(name, safe='$')}={value}"
    return url
