import json
import socket

import pytest

from tests.kit.server import run_server
from vclcli.tasks.serve import schemas

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def test_only_the_servers_own_names_are_answered(client):
    for host in ("localhost:9000", "LOCALHOST", f"127.0.0.1:{client.port}", "[::1]:80"):
        assert client.get("info", {"Host": host}).status == 200
    for host in (
        "a.example",
        "localhost.example",
        "127.0.0.1.example",
        "a@localhost",
        "localhost/x",
        "[",
        "",
    ):
        client.get("info", {"Host": host}).assert_fails(400, "--allow-host")
    client.send("GET", "/", headers={"Host": "192.0.2.1"}).assert_fails(400)


def test_other_sites_can_neither_read_nor_label(client, served, footage):
    add = [{"path": footage / "train/red0.mp4", "label": "a"}]
    for origin in ("http://a.example", "null", f"http://127.0.0.1:{client.port + 1}"):
        client.post("labels", {"Origin": origin}, add=add).assert_fails(403, "other sites")
    client.post("labels", {"Content-Type": "text/plain"}, add=add).assert_fails(422)
    client.get("thumbnail", {"Sec-Fetch-Site": "same-site"}, path=add[0]["path"]).assert_fails(403)
    assert served.labels.read() == []
    assert client.post("labels", {"Origin": client.url[:-1]}, add=add).json["added"]

    page = client.send("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})  # A link may lead to it.
    assert page.status == 200
    policy = page.headers["Content-Security-Policy"]
    assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy) == (True, True)
    assert "unsafe" not in policy


def test_every_route_needs_the_token_or_its_cookie(client, served):
    routes = client.get("openapi.json").json["paths"]
    assert len(routes) >= 10
    with run_server(served, host="0.0.0.0", token=TOKEN, other_names=["videos.example"]) as guarded:
        for route, methods in (routes | {"/api/openapi.json": ["get"]}).items():
            for method in methods:
                guarded.send(method.upper(), route).assert_fails(401, "token")
        for wrong in ("Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            guarded.get("info", {"Authorization": wrong}).assert_fails(401)
        guarded.get("info", token=TOKEN).assert_fails(401)

        cookie = guarded.post("session", BEARER).headers["Set-Cookie"]
        assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (True, True, False)
        assert guarded.get("info", {"Cookie": cookie.partition(";")[0]}).status == 200
        guarded.get("info", {"Cookie": cookie.partition("=")[0] + "=guess"}).assert_fails(401)

        for host in ("192.0.2.1:8765", "videos.example", socket.gethostname()):
            assert guarded.get("info", BEARER | {"Host": host}).status == 200
        guarded.get("info", BEARER | {"Host": "a.example"}).assert_fails(400)


def test_only_files_of_the_set_are_served(client, footage, library):
    outside = library / "train/cat/cat0.mp4"
    for path in (outside, footage / "train", footage / "test/../train/red0.mp4", "red0.mp4", "a\0b", ""):
        for route in ("video", "thumbnail", "excerpt"):
            client.get(route, path=path).assert_fails(404, "not a video of the set")
        client.post("search", like=[{"path": path}]).assert_fails(404)
        client.post("search", text="red", unlike=[{"path": path}]).assert_fails(404)
        client.post("labels", add=[{"path": path, "label": "a"}]).assert_fails(404)
        client.post("proposals", skip=[{"path": path}]).assert_fails(404)
    for route in ("/../app.py", "/%2e%2e/app.py", f"/{outside}", "/docs", "/%00"):
        assert client.send("GET", route).status in (400, 404)


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"k": 501}, "body.k"),
        ({"k": 0}, "body.k"),
        ({"text": "a" * 1001}, "body.text"),
        ({"min_score": float("nan")}, "body.min_score"),
        ({"like": [{"path": "a"}] * 51}, "body.like"),
        ({"like": [{"path": "a", "start": -1}]}, "body.like.0.start"),
        ({"query": "clip.mp4"}, "body.query"),
        ({"text": "\ud800"}, "body.text"),
    ],
)
def test_a_search_past_a_limit_is_refused(client, fields, phrase):
    client.post("search", **fields).assert_fails(422, phrase)


def test_a_large_body_is_refused_before_its_end(client):
    def send_start(route, framing, body=b""):
        head = (
            f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{framing}\r\n\r\n"
        )
        with socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection:
            connection.sendall(head.encode() + body)
            return int(connection.recv(100).split()[1])

    assert send_start("/api/upload?name=a.mp4", f"Content-Length: {schemas.MAX_UPLOAD_BYTES + 1}") == 413
    chunk = json.dumps({"text": " " * schemas.MAX_JSON_BYTES}).encode()
    assert (
        send_start("/api/search", "Transfer-Encoding: chunked", b"%x\r\n%s\r\n" % (len(chunk), chunk)) == 413
    )
    client.send("POST", "/api/search", "[" * 100_000, {"Content-Type": "application/json"}).assert_fails(400)
