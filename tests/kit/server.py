"""Runs a real server on loopback, in a thread of this process, and talks to it."""

import http.client
import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from vclcli.tasks.serve.address import Access, listen
from vclcli.tasks.serve.serve import Server


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def assert_fails(self, status, phrase=""):
        assert self.status == status, self.body
        assert phrase in json.loads(self.body)["detail"]


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def send(self, method, route, body=None, headers=None, **query):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, f"{route}?{urlencode(query)}", body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, route, headers=None, **query):
        return self.send("GET", f"/api/{route}", None, headers, **query)

    def post(self, route, headers=None, **fields):
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.send("POST", f"/api/{route}", json.dumps(fields, default=str), headers)


@contextmanager
def run_server(library, **access):
    """The socket is on loopback, whichever address `access` says that the server has."""
    with listen("127.0.0.1", 0) as listener:
        server = Server(library, Access(**access), listener)
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()
