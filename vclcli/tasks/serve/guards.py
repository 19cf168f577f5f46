"""Checks the Host, the Origin and the token of every request, and adds the headers that confine the page."""

import hmac
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vclcli.tasks.serve.address import Access

_API_PREFIX = "/api/"  # Everything else is the page's own files, which say nothing about the set.
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Credentials:
    """The token, and the cookie that stands for it in a browser, whose pictures cannot send a header.

    A browser sends a cookie to every port of a host, so the cookie is a secret of its own, and ends with this
    server.
    """

    def __init__(self, token: str, port: int) -> None:
        self._token = token
        self._cookie_name = f"vcl-{port}"
        self._cookie = secrets.token_urlsafe()

    def are_given(self, request: HTTPConnection) -> bool:
        """Returns whether a request has the token or the cookie, or needs neither."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _are_equal(token.strip(), self._token)
        has_cookie = _are_equal(request.cookies.get(self._cookie_name, ""), self._cookie)
        return not self._token or has_token or has_cookie

    def set_cookie(self, response: Response, *, is_https: bool) -> None:
        """Gives the cookie to a client that has been admitted."""
        response.set_cookie(
            self._cookie_name, self._cookie, httponly=True, samesite="strict", secure=is_https
        )


class Guard:
    """ASGI middleware that answers a request itself if it must not reach the application."""

    def __init__(self, app: ASGIApp, access: Access, credentials: Credentials) -> None:
        self._app = app
        self._access = access
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SAFETY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        responder = self._find_refusal(HTTPConnection(scope)) or self._app
        await responder(scope, receive, send_with_headers)

    def _find_refusal(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._access.is_own_name(_parse_host_name(host)):
            return _refuse(400, "This server does not go by that name. Start it with --allow-host NAME.")
        is_api = request.scope["path"].startswith(_API_PREFIX)
        origin = request.headers.get("origin", f"http://{host}").lower()
        # A picture that another site embeds is fetched without an Origin, but with this header.
        is_embedded = is_api and request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if origin not in (f"http://{host}", f"https://{host}") or is_embedded:
            return _refuse(403, "Pages of other sites may not use this server.")
        if is_api and not self._credentials.are_given(request):
            detail = "This server needs its token. Send the header `Authorization: Bearer TOKEN`."
            return _refuse(401, detail, {"WWW-Authenticate": "Bearer"})
        return None


def _parse_host_name(header: str) -> str:
    """Returns the name or the address in a Host header, or an empty string if it is malformed."""
    try:
        parts = urlsplit(f"//{header}")
        is_plain = parts.netloc == header and parts.username is None and parts.port != 0
    except ValueError:
        return ""
    return (parts.hostname or "") if is_plain else ""


def _are_equal(given: str, secret: str) -> bool:
    """Compares in a time that does not depend on how much of the secret is right."""
    return hmac.compare_digest(given.encode(), secret.encode())


def _refuse(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)
