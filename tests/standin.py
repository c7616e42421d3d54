"""ArcGIS, Socrata and plain files over real HTTP on loopback, able to misbehave as the real ones do."""

import json
import re
import sqlite3
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

ESRI_TYPES = {int: "Integer", float: "Double", str: "String", type(None): "String"}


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
    """An ArcGIS layer. Object ids are 3 times the row number, so they have gaps."""

    def __init__(self, rows, *, cap=1000, silent=False, paging=True, ordered=True, refuses=(), types=None, **metadata):
        super().__init__(rows, types or ())
        self.cap, self.silent, self.paging, self.ordered, self.refuses = cap, silent, paging, ordered, refuses
        self._db.execute("CREATE VIEW layer AS SELECT *, _id * 3 AS OBJECTID FROM t")
        self._db.execute("CREATE INDEX ids ON t (_id * 3)")
        kinds = {name: ESRI_TYPES.get(type(rows[0].get(name) if rows else None)) for name in self.columns} | (
            types or {}
        )
        fields = [{"name": name, "type": f"esriFieldType{kind}"} for name, kind in kinds.items() if name != "geometry"]
        self.metadata = {
            "fields": [*fields, {"name": "OBJECTID", "type": "esriFieldTypeOID"}],
            "advancedQueryCapabilities": {"supportsPagination": paging},
            **({} if silent else {"maxRecordCount": cap}),
            **({"geometryType": "esriGeometryPolygon"} if "geometry" in self.columns else {}),
            "extent": {"spatialReference": {"wkid": 4326}},
            **metadata,
        }

    def __call__(self, request):
        query = request.query
        if not request.path.endswith("/query"):
            return self.metadata
        if set(query) & {*self.refuses, *([] if self.paging else ["resultRecordCount", "resultOffset"])}:
            return {"error": {"code": 400, "message": "Unable to complete operation.", "details": []}}
        rows = f"FROM layer WHERE {query['where']}"
        if "returnCountOnly" in query:
            return self.run(f"SELECT count(*) AS count {rows}")[0]
        if "returnIdsOnly" in query:
            return {"objectIds": [row["OBJECTID"] for row in self.run(f"SELECT OBJECTID {rows}")] or None}
        if "outStatistics" in query:
            return {"features": [{"attributes": self.run(f"SELECT min(OBJECTID) AS A, max(OBJECTID) AS B {rows}")[0]}]}
        size = min(self.cap, int(query.get("resultRecordCount", self.cap)))
        order = "OBJECTID" if self.ordered and "orderByFields" in query else "_id * 7 % 5, _id DESC"
        found = self.run(f"SELECT * {rows} ORDER BY {order} LIMIT {size + 1} OFFSET {query.get('resultOffset', 0)}")
        features = [
            {"attributes": {k: v for k, v in row.items() if k not in ("_id", "geometry")}}
            | ({"geometry": json.loads(row["geometry"])} if row.get("geometry") else {})
            for row in found[:size]
        ]
        return {"features": features} | ({"exceededTransferLimit": True} if found[size:] and not self.silent else {})


class Dataset(Table):
    """A Socrata dataset. Without an order, each page is cut from a different shuffle."""

    def __init__(self, rows, *, cap=50_000, columns=()):
        super().__init__(rows, columns)
        self.cap, self.updated, self._shuffles = cap, 1, 0
        numbers = {name for row in rows for name, value in row.items() if isinstance(value, int | float)}
        self.kinds = {name: "number" if name in numbers else "text" for name in self.columns}

    def __call__(self, request):
        if request.path.startswith("/api/views/"):
            columns = [{"fieldName": name, "dataTypeName": kind} for name, kind in self.kinds.items()]
            return {"columns": columns, "rowsUpdatedAt": self.updated}
        query = {name.lstrip("$"): value for name, value in request.query.items()}
        if request.body:
            if "x-app-token" not in request.headers:
                return Reply({"code": "authentication_required", "error": True, "message": "Log in"}, 403)
            query = re.fullmatch(
                "SELECT (?P<select>.*?)( WHERE (?P<where>.*?))?( ORDER BY (?P<order>.*))?", request.body["query"]
            ).groupdict()
            page = request.body.get("page", {"pageSize": 1000, "pageNumber": 1})
            query |= {"limit": page["pageSize"], "offset": (page["pageNumber"] - 1) * page["pageSize"]}
        rows = f"FROM t WHERE {query.get('where') or 1}"
        if query["select"].startswith("count"):
            return [{"count": str(self.run(f"SELECT count(*) AS n {rows}")[0]["n"])}]
        self._shuffles += 1
        order = "_id" if query.get("order") == ":id" else f"_id * {self._shuffles + 1} % 5"
        limit = min(self.cap, int(query.get("limit", 1000)))
        found = self.run(f"SELECT * {rows} ORDER BY {order} LIMIT {limit} OFFSET {query.get('offset', 0)}")
        return [
            {":id": f"row-{row.pop('_id')}"} | {k: str(v) for k, v in row.items() if v is not None} for row in found
        ]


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
        try:
            reply = self.interfere(request) or (route(request) if callable(route) else route)
        except sqlite3.Error as error:
            reply = {"error": {"code": 400, "message": str(error)}}
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        time.sleep(reply.delay)
        handler.send_response(reply.status)
        for name, value in {"Content-Length": len(data) + reply.cut, **reply.headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(data)
        handler.close_connection = reply.cut
