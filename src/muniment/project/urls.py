"""Addresses of services. They are recorded in the store, so they may name a credential but never hold one."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from muniment.model.captures import Origin
from muniment.support.errors import InputError
from muniment.support.sql import single_quoted

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
SECRET_NAME = re.compile(
    r"(^|[-_$]|api|app|access|subscription)(token|key|secret|pass(wd|word)?|pwd|sig|signature|credential|j?sessionid)$",
    re.I,
)
LAYER = re.compile(r"(?P<layer>.*/(?:Feature|Map)Server/\d+)(?:/query)?/?", re.IGNORECASE)
DATASET = re.compile(
    r"(?P<site>https?://[^/]+(?:/[^?]*?)??)/(?P<api>resource|api/v3/views)/(?P<id>\w{4}-\w{4})(?:\.\w+|/query\.json)?/?"
)
ARCGIS_FILTERS = {
    *("geometry", "geometrytype", "insr", "spatialrel", "relationparam", "distance", "units", "defaultsr"),
    *("objectids", "uniqueids", "time", "text", "fulltext", "gdbversion", "historicmoment", "sqlformat"),
    *("parametervalues", "rangevalues", "datumtransformation"),
}
"""The parameters besides `where` that decide which features a query gives, in lower case."""
_NOT_RECORDS = {
    "arcgis": {"resultoffset", "outstatistics", "returndistinctvalues", "quantizationparameters"},
    "socrata": {"$query", "$group", "$having"},
}
"""With these a service gives something other than its records, each once and as it holds them."""
_SOQL_WORDS = re.compile(
    "and|asc|between|by|case|desc|distinct|else|end|except|false|first|from|full|group|having|in|inner|is|join|last"
    "|left|like|limit|not|null|offset|on|or|order|outer|over|right|search|select|then|true|union|when|where",
    re.IGNORECASE,
)


def soql_name(column: str) -> str:
    """A column's name in Socrata's SQL, where a reserved word needs backticks."""
    if re.fullmatch(r":?[A-Za-z_]\w*", column) and not _SOQL_WORDS.fullmatch(column):
        return column
    return f"`{column}`"


def soql_equals(column: str, value: str) -> str:
    """A condition in Socrata's SQL, where a quoted literal takes the type of its column."""
    return f"{soql_name(column)} = {single_quoted(value)}"


def is_loopback(host: str) -> bool:
    """Whether a host is this machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_url(url: str) -> None:
    """Raise InputError for an address that is not http or https, or that holds a credential.

    The message never repeats the URL, which may be holding the secret.
    """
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
    """Raise InputError if a source's addresses or query are unsound, or hold a credential."""
    for url in origin.urls:
        check_url(url)
    for name, _ in origin.query:
        if SECRET_NAME.search(name):
            raise InputError(
                f'"{name}" in `query` looks like a credential.', "Name its variable with `token_env` instead."
            )
    for name, value in origin.query:
        if name.lower() in _NOT_RECORDS.get(origin.kind, ()) and value.lower() not in ("", "0", "false"):
            problem = f'"{name}" in `query` would change what a page holds, so the records could not be counted.'
            raise InputError(problem, "Leave it out, and choose records with `filter`.")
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
    token = {}
    if secrets:  # which `check_url` has shown to be ${VARIABLE}
        token["token_env"] = secrets[0].removeprefix("${").removesuffix("}")
    if layer := LAYER.fullmatch(bare):
        return {"arcgis": layer["layer"], **token, **_arcgis_filters(given)}
    if re.search(r"/(Feature|Map)Server/?$", bare, re.IGNORECASE):
        raise InputError("That is a whole ArcGIS service.", "Add a layer's number, as in /FeatureServer/0.")
    if DATASET.fullmatch(bare):
        return {"socrata": bare, **token, **_socrata_filters(given)}
    page = re.fullmatch(r"(https?://[^/]+)/(?:d|[^/]+/[^/]+)/([a-z0-9]{4}-[a-z0-9]{4})(?:/about_data|/data)?/?", bare)
    if page and not page[2].replace("-", "").isdigit():
        return {"socrata": f"{page[1]}/resource/{page[2]}.json"}
    return {"url": url}


def _arcgis_filters(given: dict[str, str]) -> dict[str, object]:
    settings: dict[str, object] = {}
    if given.get("where", "1=1") != "1=1":
        settings["filter"] = given["where"]
    filters = {name: value for name, value in given.items() if name.lower() in ARCGIS_FILTERS}
    # The server's own query form fills these in, whether or not it is given a shape.
    if {name.lower() for name in filters} - {"geometrytype", "spatialrel", "units", "sqlformat", "insr", "distance"}:
        settings["query"] = filters
    return settings


def _socrata_filters(given: dict[str, str]) -> dict[str, object]:
    for name in sorted({"query", *_NOT_RECORDS["socrata"]} & set(given)):
        advice = "Give the dataset's address alone, or with a condition as $where."
        raise InputError(f'The "{name}" of that address cannot be fetched in pages.', advice)
    conditions = [f"({given['$where']})"] if "$where" in given else []
    for name, value in given.items():
        if not name.startswith("$") and name not in ("pageNumber", "pageSize"):
            conditions.append(soql_equals(name, value))
    settings: dict[str, object] = {}
    if conditions:
        settings["filter"] = " AND ".join(conditions)
    if "$q" in given:
        settings["query"] = {"$q": given["$q"]}
    return settings
