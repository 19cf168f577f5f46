"""Builds the web application from the API, the page's files, the guards and the handlers of errors."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from vclcli.support.errors import UsageError, VclError
from vclcli.support.reporting import escape_control_chars
from vclcli.support.version import __version__
from vclcli.tasks.serve import api
from vclcli.tasks.serve.address import Access
from vclcli.tasks.serve.excerpts import BusyError
from vclcli.tasks.serve.guards import Credentials, Guard
from vclcli.tasks.serve.library import Library
from vclcli.tasks.serve.recordings import UnknownVideoError
from vclcli.tasks.serve.schemas import MAX_JSON_BYTES, Error

_STATUSES = {UnknownVideoError: 404, UsageError: 400, BusyError: 503, VclError: 500}


def build_app(library: Library, access: Access, port: int) -> Guard:
    """Returns the ASGI application of a server on this port."""
    app = FastAPI(
        title="vcl serve",
        version=__version__,
        description="Searches, plays and labels a set of videos. If the server has a token, send it as "
        "`Authorization: Bearer TOKEN`.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN.
        redoc_url=None,
        max_body_size=MAX_JSON_BYTES,
        responses={"4XX": {"model": Error}, "5XX": {"model": Error}},
        telemetry={"auto_configure": False},
    )
    app.state.library = library
    app.state.credentials = credentials = Credentials(access.token, port)
    app.include_router(api.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    for kind in (VclError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _describe_error)
    return Guard(app, access, credentials)


async def _describe_error(_: Request, error: Exception) -> Response:
    """Answers every failure in one form. Unlike FastAPI's own answer, it does not repeat the input."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, detail = 422, f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}."
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, ClientDisconnect):
        status, detail = 400, "The request was not sent to its end."
    else:
        status, detail = next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), str(error)
    return JSONResponse({"detail": escape_control_chars(detail)}, status)
