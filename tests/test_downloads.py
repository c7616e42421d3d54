"""Getting the whole of a reply: compression, next pages, waiting, broken downloads and proxies."""

import gzip
import select
import socket
import socketserver
import threading
import zlib
from contextlib import closing

import pytest
from standin import Download, Layer, Reply, Server
from test_network import ROWS, SECRET, ZONES, arcgis, complete, everything_in, nth_page, remote

from muniment.acquire import http

CSV = b"id,zone\n" + b"".join(f"{name},{zone}\n".encode() for name, zone in ZONES.items())
HALVES = CSV[:32], CSV[32:]


def at(town, server, answer, path="/roll.csv", settings=""):
    server.routes[path.partition("?")[0]] = answer
    return remote(town, "url", server.url + path, settings)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", b"".join(map(gzip.compress, HALVES))),
        ("X-GZIP", gzip.compress(CSV)),
        ("deflate", zlib.compress(CSV)),
        ("deflate", zlib.compress(CSV)[2:-4]),
        ("deflate, gzip", gzip.compress(zlib.compress(CSV))),
        ("UTF-8", CSV),
    ],
    ids=["two members", "old name", "zlib", "bare deflate", "twice", "no compression"],
)
def test_a_compressed_reply_is_stored_whole(town, server, encoding, body):
    at(town, server, Reply(body, headers={"Content-Encoding": encoding})).build()
    assert town.column("zone") == ZONES


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(gzip.compress(CSV)[:-20], headers={"Content-Encoding": "gzip"}), "cut short"),
        (Reply(gzip.compress(CSV)[:-8], headers={"Content-Encoding": "gzip"}), "cut short"),
        (Reply(gzip.compress(CSV)[:-8] + bytes(8), headers={"Content-Encoding": "gzip"}), "CRC"),
        (Reply(zlib.compress(CSV)[:-12], headers={"Content-Encoding": "deflate"}), "cut short"),
        (Reply(b"".join(map(zlib.compress, HALVES)), headers={"Content-Encoding": "deflate"}), "more bytes follow"),
        (Reply(CSV, headers={"Content-Encoding": "br"}), "not asked for"),
        (Reply(HALVES[0], cut=True), "without sending complete message body"),
        (Reply(HALVES[0], 206, {"Content-Range": f"bytes 0-31/{len(CSV)}"}), "a part of the file"),
    ],
)
def test_a_reply_that_is_not_whole_is_never_a_capture(town, server, reply, reason):
    assert reason in at(town, server, reply).json("build", status=3)["held"][0]["reasons"][0]
    assert complete(town) == []


def feed(link):
    """Three pages. `link` gives the reply for some rows and the address of the next page, if there is one."""

    def answer(request):
        skip = int(request.query.get("skip", 0))
        return link(ROWS[skip : skip + 3], f"{request.path}?skip={skip + 3}" if skip < 6 else None)

    return answer


def odata(rows, after):
    return {"value": rows} | ({"@odata.nextLink": after} if after else {})


def by_header(rows, after):
    return Reply(rows, headers={"Link": f'</first>; rel="first", <{after}>; rel="next"'} if after else {})


@pytest.mark.parametrize("link", [odata, by_header])
def test_the_pages_of_a_feed_are_one_capture(town, server, link):
    at(town, server, feed(link), "/search.php").build()
    assert (town.column("zone"), len(server.requests), town.replay_all().ok) == (ZONES, 3, True)
    assert town.why("p5", "zone").file.url == f"{server.url}/search.php?skip=3"
    assert town.build(refresh=True).run is None


def test_a_feed_that_was_followed_to_its_end_is_complete(town, server):
    assert at(town, server, feed(odata), "/Property").build().sources["roll"].partial is None


def test_pages_that_the_project_lists_are_not_followed_too(town, server):
    server.routes["/feed"] = feed(by_header)
    remote(town, "url", [f"{server.url}/feed", f"{server.url}/feed?skip=3"]).build()
    assert (town.column("zone"), len(server.requests), complete(town)) == (ZONES, 3, [True])


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ("{other}/feed", "another scheme, host or port"),
        ("/feed", "back to an earlier page"),
        ("/feed?again", "an earlier page again"),
        ("/gone", "answered 404"),
        ("http://127.0.0.1:port/", "not an address"),
    ],
)
def test_a_feed_whose_link_cannot_be_followed_is_partial(town, server, link, reason):
    with closing(Server()) as other:
        built = at(town, server, odata(ROWS[:3], link.format(other=other.url)), "/feed").build()
    assert reason in built.sources["roll"].partial
    assert (list(town.column("zone")), complete(town), other.requests) == (["p1", "p2", "p3"], [False], [])


def test_a_trial_of_a_feed_stops_early(town, server):
    assert "a trial of 2" in at(town, server, feed(by_header), "/feed").build(limit=2).sources["roll"].partial


@pytest.mark.parametrize("echoed", ["", "&key=s3cr3t%2F%2Btoken-value"])
def test_next_pages_get_the_feeds_credential_and_no_other(town, server, monkeypatch, echoed):
    monkeypatch.setenv("KEY", SECRET)
    monkeypatch.setenv("PRIVATE", "not-for-the-feed")
    pages = feed(lambda rows, after: by_header(rows, after and after + "&x=${PRIVATE}" + echoed))
    at(town, server, pages, "/feed?key=${KEY}").build()
    assert [request.query["key"] for request in server.requests] == [SECRET] * 3
    assert (server.requests[-1].query["x"], b"s3cr3t" in everything_in(town)) == ("${PRIVATE}", False)


class Clock:
    """Takes the place of the module `time`, so that nothing sleeps."""

    now = 0

    def sleep(self, seconds):
        self.now += seconds

    def monotonic(self):
        return self.now

    time = monotonic


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(http, "time", clock := Clock())
    return clock


def test_a_wait_that_arcgis_names_in_its_error_is_obeyed_and_shown(town, server, clock, caplog):
    quota = {
        "error": {"code": 429, "message": "Too many requests.", "details": ["Quota. " * 40, "Retry after 60 sec."]}
    }
    arcgis(town, server, Layer(ROWS))
    nth_page(server, {1, 2}, quota)
    town.cli("build")
    assert (int(clock.now), caplog.text.count("Waiting 60 s")) == (120, 2)
    assert {request.query["resultRecordCount"] for request in server.pages()} == {"1000"}


def test_an_export_that_takes_two_minutes_is_waited_for(town, server, clock):
    at(town, server, lambda request: Reply({"status": "Pending"}, 202) if clock.now < 120 else Reply(CSV)).cli("build")
    assert town.column("zone") == ZONES


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "86400"}])
def test_waiting_has_an_end(town, server, clock, headers):
    assert "limit of 300 s" in at(town, server, Reply(b"", 429, headers)).build().held[0].reasons[0]
    assert clock.now <= http.MAX_WAIT


def test_a_file_whose_etag_is_the_same_is_not_sent_again(town, server):
    at(town, server, file := Download(CSV)).build()
    assert (town.build(refresh=True).run, file.sent) == (None, len(CSV))
    file.data = CSV.replace(b"R9", b"C2")
    town.build(refresh=True)
    assert town.column("zone")["p9"] == "C2"


def test_an_etag_is_not_offered_where_a_redirect_now_leads_elsewhere(town, server):
    server.routes["/files/"] = Download(CSV)
    at(town, server, Reply(b"", 302, {"Location": "/files/2024.csv"})).build()
    at(town, server, Reply(b"", 302, {"Location": "/files/2025.csv"})).build(refresh=True)
    assert not any("if-none-match" in request.headers for request in server.requests)


def test_a_download_that_keeps_breaking_carries_on(town, server):
    at(town, server, file := Download(CSV, breaks_after=5)).cli("build")
    assert (town.column("zone"), file.sent) == (ZONES, len(CSV))


@pytest.mark.parametrize(("changed", "checks_version"), [(False, True), (True, True), (True, False)])
def test_the_next_build_carries_on_only_with_the_same_file(town, server, changed, checks_version):
    at(town, server, file := Download(CSV, breaks_after=40, checks_version=checks_version))
    server.interfere = lambda request: Reply(b"", 500) if file.sent else None
    town.cli("build", status=3)
    server.interfere, file.breaks_after = lambda request: None, None
    file.data = CSV.replace(b"R", b"C") if changed else CSV
    town.cli("build")
    town.evidence(town.why("p1", "zone").token, town.folder / "kept")
    assert ((town.folder / "kept").read_bytes(), file.sent == len(CSV)) == (file.data, not changed)
    assert not list((town.folder / ".muniment/drafts").iterdir())


@pytest.mark.parametrize(
    "reply", [Reply({"error": "Not found"}, 404), Reply(b"<p>No such place", 404), Reply(b"", 204)]
)
def test_an_address_that_the_geocoder_does_not_know_is_quarantined_alone(town, server, reply):
    server.routes["/find"] = lambda request: {"x": 1, "y": 2} if request.query["q"] == "Mill" else reply
    service = f'url = "{server.url}/find?q={{query}}", x = "x", y = "y", requests_per_second = 2000'
    town.roll("id,at\na,Nowhere\nb,Mill\n", 'at = "geometry"', f'at = {{ from = "at", geocode = {{ {service} }} }}')
    town.build()
    assert town.why("b", "at").value == "POINT (1 2)"
    assert town.reasons() == {"a": f"the geocoder found no match: it answered {reply.status}"}
    town.write("roll.csv", "id,at\na,Nowhere\nb,Mill\nc,Mill\n")
    town.build()
    assert (len(server.requests), town.replay_all().ok, town.verify().ok) == (2, True, True)


@pytest.fixture
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS 5 proxy that leads only to loopback."""

    rbufsize = 0

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        port = int.from_bytes(self.rfile.read(10)[-2:])
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as target:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            other = {self.connection: target, target: self.connection}
            while (ready := select.select(list(other), [], [], 5)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


def test_a_socks_proxy_is_used(town, server, environment):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.ports = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        environment.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        at(town, server, Reply(CSV)).cli("build")
    assert (town.column("zone"), [f"http://127.0.0.1:{port}" for port in proxy.ports]) == (ZONES, [server.url])


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("ALL_PROXY", "socks4://me:s3cr3t@127.0.0.1:{port}", "Write a proxy as"),
        ("ALL_PROXY", "socks5://127.0.0.1:{port}", "through the proxy"),
        ("HTTP_PROXY", "http://me:s3cr3t@127.0.0.1:{port}", "through the proxy"),
        ("SSL_CERT_FILE", "{folder}/missing.pem", "SSL_CERT_FILE names"),
        ("SSL_CERT_FILE", "{folder}/muniment.toml", "SSL_CERT_FILE names"),
    ],
)
def test_a_setting_of_the_environment_that_does_not_work_is_named(town, server, environment, variable, value, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        environment.setenv(variable, value.format(port=deaf.getsockname()[1], folder=town.folder))
        screen = at(town, server, Reply(CSV)).cli("build", status=3).output
    assert (cause in screen, "s3cr3t" in screen, server.requests) == (True, False, [])
