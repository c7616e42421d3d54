"""ArcGIS, Socrata and plain files over real HTTP on loopback, as strict as the real ones and as able to misbehave."""

import json
import re
import sqlite3
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

from standin_sql import Esri, RefusedError, SoQL, Term, text_literal

ESRI_TYPES = {int: "Integer", float: "Double", str: "String"}
ESRI_KINDS = dict.fromkeys(["OID", "SmallInteger", "Integer", "BigInteger", "Single", "Double"], "number")
ESRI_KINDS |= {"Date": "date", "DateOnly": "day", "Blob": "unsortable", "Geometry": "unsortable"}
ESRI_PARAMETERS = {
    *("f", "where", "geometry", "geometryType", "inSR", "spatialRel", "timeReferenceUnknownClient"),
    *("outFields", "returnGeometry", "outSR", "geometryPrecision", "maxAllowableOffset", "returnZ", "returnM"),
    *("orderByFields", "resultOffset", "resultRecordCount", "returnCountOnly", "returnIdsOnly", "outStatistics"),
}
SODA3_MEMBERS = {"query", "page", "parameters", "timeout", "includeSystem", "includeSynthetic", "orderingSpecifier"}


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    body: object = None


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    cut: bool = False


class Table:
    """Rows that answer a WHERE clause."""

    def __init__(self, rows, columns=()):
        self.columns = list(dict.fromkeys([*columns, *(name for row in rows[:100] for name in row)]))
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.execute(f"CREATE TABLE t (_id INTEGER PRIMARY KEY, {', '.join(f'[{name}]' for name in self.columns)})")
        self.insert(rows)

    def insert(self, rows):
        cells = ([json.dumps(v) if isinstance(v, dict) else v for v in map(row.get, self.columns)] for row in rows)
        self._db.executemany(f"INSERT INTO t VALUES (NULL{', ?' * len(self.columns)})", cells)

    def run(self, sql):
        return [dict(row) for row in self._db.execute(sql)]


class Layer(Table):
    """An ArcGIS layer. Object ids are 3 times the row number, so they have gaps.

    `ids` gives each row's id instead, as in a joined layer; an empty list makes a layer without any. `zone` is where
    the layer's database keeps its dates. Rows that an order leaves tied come in another order each time.
    """

    def __init__(
        self,
        rows,
        *,
        cap=1000,
        silent=False,
        paging=True,
        ordered=True,
        refuses=(),
        types=None,
        ids=None,
        zone="UTC",
        **metadata,
    ):
        super().__init__(rows, types or ())
        self.cap, self.silent, self.paging, self.ordered, self.refuses = cap, silent, paging, ordered, refuses
        self.zone, self._shuffles = ZoneInfo(zone), 0
        self._oid = f"json_extract('{json.dumps(ids)}', '$[' || (_id - 1) || ']')" if ids else "_id * 3"
        self._db.execute("CREATE INDEX ids ON t (_id * 3)")
        kinds = {name: ESRI_TYPES.get(type(self._first(name)), "String") for name in self.columns} | (types or {})
        if ids != []:
            kinds["OBJECTID"] = "OID"
        fields = [{"name": name, "type": f"esriFieldType{kind}"} for name, kind in kinds.items() if name != "geometry"]
        self.metadata = {
            "fields": fields,
            "advancedQueryCapabilities": {"supportsPagination": paging},
            **({} if silent else {"maxRecordCount": cap}),
            **({"geometryType": "esriGeometryPolygon"} if "geometry" in self.columns else {}),
            "extent": {"spatialReference": {"wkid": 4326}},
            **metadata,
        }

    def __call__(self, request):
        if not request.path.endswith("/query"):
            return self.metadata if request.query.get("f") in ("json", "pjson") else Reply(b"<html>A layer</html>")
        try:
            return self._answer(request.query)
        except RefusedError as error:
            return {"error": {"code": 400, "message": "Unable to complete operation.", "details": [str(error)]}}

    def _first(self, name):
        found = self.run(f"SELECT [{name}] AS v FROM t WHERE [{name}] IS NOT NULL LIMIT 1")
        return found[0]["v"] if found else None

    def _terms(self):
        terms = {}
        for item in self.metadata["fields"]:
            name, kind = item["name"], item["type"].removeprefix("esriFieldType")
            terms[name] = Term(f"[{name}]" if name in self.columns else self._oid, ESRI_KINDS.get(kind, "text"))
        return terms

    def _answer(self, query):
        terms = self._terms()
        numbered = any(item["type"] == "esriFieldTypeOID" for item in self.metadata["fields"])
        self._check(query, numbered)
        rows = f"FROM t WHERE {self._where(query, terms)}"
        if query.get("returnCountOnly") == "true":
            return self.run(f"SELECT count(*) AS count {rows}")[0]
        if query.get("returnIdsOnly") == "true":
            return {"objectIds": [row["id"] for row in self.run(f"SELECT {self._oid} AS id {rows}")] or None}
        if "outStatistics" in query:
            outputs = [
                f"{wanted['statisticType']}({Esri(wanted['onStatisticField'], terms).whole('value').sql}) AS EXPR{n}"
                for n, wanted in enumerate(json.loads(query["outStatistics"]))
            ]
            return {"features": [{"attributes": self.run(f"SELECT {', '.join(outputs)} {rows}")[0]}]}
        return self._features(query, terms, rows)

    def _check(self, query, numbered):
        # A real server ignores a parameter that it does not know, which would hide a misspelling.
        if unknown := set(query) - ESRI_PARAMETERS | set(query) & set(self.refuses):
            raise RefusedError(f"Invalid parameters: {sorted(unknown)}")
        if query.get("f") not in ("json", "pjson", "html") or "where" not in query:
            raise RefusedError("A query needs f and where")
        if self.metadata.get("datesInUnknownTimezone") and query.get("timeReferenceUnknownClient") != "true":
            raise RefusedError("The layer's dates are in an unknown time zone")
        if "returnIdsOnly" in query and not numbered:
            raise RefusedError("The layer has no OID field")
        paging = [query[name] for name in ("resultRecordCount", "resultOffset") if name in query]
        if paging and not self.paging:
            raise RefusedError("Pagination is not supported.")
        if not all(map(str.isdigit, paging)) or query.get("resultRecordCount") == "0":
            raise RefusedError("Invalid paging parameters")
        if paging and not numbered and "orderByFields" not in query:
            raise RefusedError("Pagination needs an order, or an OID field")

    def _where(self, query, terms):
        where = Esri(query["where"], terms, self.zone).whole("condition")
        if "geometry" not in query:
            return where
        west, south, east, north = map(float, query["geometry"].split(","))
        x, y = "json_extract(geometry, '$.x')", "json_extract(geometry, '$.y')"
        return f"({where}) AND {x} BETWEEN {west} AND {east} AND {y} BETWEEN {south} AND {north}"

    def _features(self, query, terms, rows):
        chosen = terms
        if query.get("outFields") != "*":
            names = query.get("outFields", next(iter(terms))).split(",")
            chosen = dict(Esri(name, terms).whole("column") for name in names)
        outputs = [f"{term.sql} AS [{name}]" for name, term in chosen.items()]
        if "geometry" in self.columns and query.get("returnGeometry") != "false":
            outputs.append("geometry")
        self._shuffles += 1
        order = f"_id * {self._shuffles} % 5, _id DESC"
        if "orderByFields" in query:
            asked = Esri(query["orderByFields"], terms).whole("ordering")
            order = f"{asked}, {order}" if self.ordered else order
        size = min(self.cap, int(query.get("resultRecordCount", self.cap)))
        window = f"ORDER BY {order} LIMIT {size + 1} OFFSET {query.get('resultOffset', 0)}"
        found = self.run(f"SELECT {', '.join(outputs)} {rows} {window}")
        features = []
        for row in found[:size]:
            shape = row.pop("geometry", None)
            features.append({"attributes": row} | ({"geometry": json.loads(shape)} if shape else {}))
        return {"features": features} | ({"exceededTransferLimit": True} if found[size:] and not self.silent else {})


class Dataset(Table):
    """A Socrata dataset. Without an order, each page is cut from a different shuffle."""

    def __init__(self, rows, *, cap=50_000, columns=(), types=None):
        super().__init__(rows, columns)
        self.cap, self.updated, self._shuffles = cap, 1, 0
        numbers = {name for row in rows for name, value in row.items() if isinstance(value, int | float)}
        self.kinds = {name: "number" if name in numbers else "text" for name in self.columns} | (types or {})

    def __call__(self, request):
        if request.path.startswith("/api/views/"):
            columns = [{"fieldName": name, "dataTypeName": kind} for name, kind in self.kinds.items()]
            return {"columns": columns, "rowsUpdatedAt": self.updated}
        third = "/api/v3/" in request.path
        if third and "x-app-token" not in request.headers:
            return Reply({"code": "authentication_required", "error": True, "message": "Log in"}, 403)
        terms = {":id": Term("_id", "id"), ":updated_at": Term("'2024-01-01T00:00:00.000Z'", "fixed_timestamp")}
        terms |= {name: Term(f"[{name}]", "number" if kind == "money" else kind) for name, kind in self.kinds.items()}
        try:
            return self._rows(**(self._posted(request.body, terms) if third else self._asked(request.query, terms)))
        except RefusedError as error:
            return Reply({"code": "query.compiler.malformed", "error": True, "message": str(error)}, 400)

    def _posted(self, body, terms):
        """SODA 3."""
        if not body or "query" not in body or set(body) - SODA3_MEMBERS:
            raise RefusedError("Invalid request body")
        page = body.get("page", {"pageSize": 1000, "pageNumber": 1})
        if set(page) != {"pageSize", "pageNumber"} or not all(isinstance(n, int) and n > 0 for n in page.values()):
            raise RefusedError("Invalid page")
        window = {"limit": page["pageSize"], "offset": (page["pageNumber"] - 1) * page["pageSize"]}
        return SoQL(body["query"], terms).whole("statement") | window

    def _asked(self, query, terms):
        """SODA 2.1. A parameter without a dollar is a column that must have that value."""
        parts, conditions = {"select": SoQL(query.get("$select", "*"), terms).whole("selection")}, []
        for name, value in query.items():
            if name == "$where":
                conditions.append(SoQL(value, terms).whole("condition"))
            elif name == "$order":
                parts["order"] = SoQL(value, terms).whole("ordering")
            elif name == "$q":
                parts["search"] = value
            elif name in ("$limit", "$offset") and value.isdigit():
                parts[name[1:]] = int(value)
            elif name in self.kinds:
                conditions.append(SoQL(f"`{name}` = {text_literal(value).sql}", terms).whole("condition"))
            elif name != "$select":
                raise RefusedError(f"Unrecognized arguments [{name}]")
        return parts | {"where": " AND ".join(f"({condition})" for condition in conditions)}

    def _rows(self, select, where=None, search=None, order=None, limit=1000, offset=0):
        if "count(*)" in select.values() and (order or len(select) > 1):
            raise RefusedError("Column is not in group by")
        where = f"({where or 1})"
        if search:
            where += f" AND {text_literal(search).sql} IN ({', '.join(f'[{name}]' for name in self.columns)})"
        self._shuffles += 1
        order = order or f"_id * {self._shuffles + 1} % 5"
        outputs = ", ".join(f"{sql} AS [{name}]" for name, sql in select.items())
        window = f"ORDER BY {order} LIMIT {min(self.cap, limit)} OFFSET {offset}"
        found = self.run(f"SELECT {outputs} FROM t WHERE {where} {window}")
        return [{name: self._cell(name, value) for name, value in row.items() if value is not None} for row in found]

    def _cell(self, name, value):
        if name == ":id":
            return f"row-{value}"
        if self.kinds.get(name) == "checkbox":
            return bool(value)
        return json.loads(value) if self.kinds.get(name) == "point" else str(value)


@dataclass
class Download:
    """A file with an ETag, served in ranges. Each connection breaks after `breaks_after` bytes."""

    data: bytes
    breaks_after: int | None = None
    checks_version: bool = True
    sent: int = 0

    def __call__(self, request):
        headers = {"ETag": f'"{zlib.crc32(self.data)}"', "Accept-Ranges": "bytes"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Reply(b"", 304, headers)
        start, status = 0, 200
        same = request.headers.get("if-range", headers["ETag"]) == headers["ETag"]
        if "range" in request.headers and (same or not self.checks_version):
            start, status = int(re.fullmatch(r"bytes=(\d+)-", request.headers["range"])[1]), 206
            if start >= len(self.data):
                return Reply(b"", 416)
            headers["Content-Range"] = f"bytes {start}-{len(self.data) - 1}/{len(self.data)}"
        rest = self.data[start:]
        body = rest[: self.breaks_after]
        self.sent += len(body)
        return Reply(body, status, headers | {"Content-Length": len(rest)}, cut=body != rest)


class Server:
    """`routes` maps a piece of a path to what answers it. `interfere` may answer any request in its place."""

    def __init__(self):
        self.routes, self.requests, self.interfere = {}, [], lambda request: None
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                server._answer(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # a client that timed out has hung up
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def pages(self):
        return [r for r in self.requests if "outFields" in r.query or "$limit" in r.query or "page" in (r.body or {})]

    def _answer(self, handler):
        parts, headers = urlsplit(handler.path), {name.lower(): value for name, value in handler.headers.items()}
        body = handler.rfile.read(int(headers.get("content-length", 0))).decode()
        form = "" if body.startswith("{") else body
        request = Request(
            parts.path, dict(parse_qsl(parts.query or form)), headers, None if form or not body else json.loads(body)
        )
        self.requests.append(request)
        route = next((answer for piece, answer in self.routes.items() if piece in parts.path), Reply(b"Not here", 404))
        reply = self.interfere(request) or (route(request) if callable(route) else route)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        time.sleep(reply.delay)
        handler.send_response(reply.status)
        for name, value in {"Content-Length": len(data) + reply.cut, **reply.headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(data)
        handler.close_connection = reply.cut
