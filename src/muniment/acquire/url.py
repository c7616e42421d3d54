"""Files or pages at plain addresses."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from muniment.acquire.http import Client
from muniment.acquire.plan import Fetched, Plan


def authorise(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def name_of(url: str) -> str:
    parts = urlsplit(url)
    return re.sub(r"[/\\\x00-\x1f]", "_", unquote(PurePosixPath(parts.path).name))[:100].lstrip(".") or str(
        parts.hostname
    )


def fetch(client: Client, plan: Plan) -> Fetched:
    urls, files = plan.origin.urls, []
    for number, url in enumerate(urls[: plan.limit], 1):
        plan.progress(plan.task, number - 1, len(urls))
        exchange = client.file(url)
        html = "html" in exchange.headers.get("content-type", "")
        name = name_of(url) if len(urls) == 1 else f"{number:04d}-{name_of(url)}{'.html' * html}"
        files.append(replace(exchange, name=name))
    return Fetched(files, [], None if len(files) == len(urls) else f"a trial of {len(files)} of {len(urls)} files")
