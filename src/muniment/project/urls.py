"""Addresses of services. They are recorded in the store, so they may name a credential but never hold one."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from muniment.errors import InputError
from muniment.model.captures import Origin
from muniment.sql import single_quoted

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
SECRET_NAME = re.compile(
    r"(^|[-_$]|api|app|access|subscription)(token|key|secret|pass(wd|word)?|pwd|sig|signature|credential|j?sessionid)$",
    re.I,
)
LAYER = re.compile(r"(?P<layer>.*/(?:Feature|Map)Server/\d+)(?:/query)?/?", re.IGNORECASE)
DATASET = re.compile(
    r"(?P<site>https?://[^/]+(?:/[^?]*?)??)/(?P<api>resource|api/v3/views)/(?P<id>\w{4}-\w{4})(?:\.\w+|/query\.json)?/?"
)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_url(url: str) -> None:
    """The message never repeats the URL, which may be holding the secret."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "$" in parts.netloc:
        raise InputError("its URL is not an http or https address.", "Copy it again from the browser.")
    if "@" in parts.netloc:
        raise InputError(
            "its URL holds a user name or password.", "Put a token in the environment, and set `token_env`."
        )
    for name, value in parse_qsl(parts.query):
        if SECRET_NAME.search(name) and not VARIABLE.fullmatch(value):
            advice = f"Put it in the environment, and write {name}=${{VARIABLE}} or set `token_env`."
            raise InputError(f'"{name}" looks like a credential, which would be recorded with the URL.', advice)


def check_origin(origin: Origin, token_env: str | None) -> None:
    for url in origin.urls:
        check_url(url)
    for name in (name for name, _ in origin.query if SECRET_NAME.search(name)):
        raise InputError(f'"{name}" in `query` looks like a credential.', "Name its variable with `token_env` instead.")
    if token_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", token_env):
        raise InputError(
            "`token_env` is not the name of a variable.", 'Write a name such as "COUNTY_TOKEN", not the token.'
        )
    if origin.kind == "arcgis" and not LAYER.fullmatch(origin.urls[0]):
        raise InputError("`arcgis` is not a layer's address.", "It ends in /FeatureServer/N or /MapServer/N.")
    if origin.kind == "socrata" and not DATASET.fullmatch(origin.urls[0]):
        raise InputError("`socrata` is not a dataset's address.", "It ends in /resource/ID.json or /api/v3/views/ID.")


def recognise(url: str) -> dict[str, object]:
    """The settings for an address as a browser shows it."""
    check_url(url)
    parts = urlsplit(url)
    bare, given = parts._replace(query="", fragment="").geturl(), dict(parse_qsl(parts.query))
    secrets = [given.pop(name) for name in list(given) if SECRET_NAME.search(name)]
    token = {"token_env": secrets[0][2:-1]} if secrets else {}
    if layer := LAYER.fullmatch(bare):
        return {"arcgis": layer["layer"], **token} | (
            {"filter": given["where"]} if given.get("where", "1=1") != "1=1" else {}
        )
    if re.search(r"/(Feature|Map)Server/?$", bare, re.IGNORECASE):
        raise InputError("That is a whole ArcGIS service.", "Add a layer's number, as in /FeatureServer/0.")
    if DATASET.fullmatch(bare):
        conditions = [f"({given['$where']})"] if "$where" in given else []
        conditions += [f"{name} = {single_quoted(value)}" for name, value in given.items() if name[0] != "$"]
        return {"socrata": bare, **token} | ({"filter": " AND ".join(conditions)} if conditions else {})
    page = re.fullmatch(r"(https?://[^/]+)/(?:d|[^/]+/[^/]+)/([a-z0-9]{4}-[a-z0-9]{4})(?:/about_data|/data)?/?", bare)
    if page and not page[2].replace("-", "").isdigit():
        return {"socrata": f"{page[1]}/resource/{page[2]}.json"}
    return {"url": url}
