"""Who may talk to the server. MONAI Label itself answers every machine and every web page."""

from __future__ import annotations

import ipaddress
import socket

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    """Whether `host`, a name or an address, can only be this machine."""
    address = _address(host)
    if address is None:
        return host == "localhost"
    return address.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return None


class Guard:
    """Refuses other origins' pages, names that another site could point here, and other machines.

    Args:
        app: answers the requests that pass.
        remote: let other machines pass.
    """

    def __init__(self, app: ASGIApp, *, remote: bool) -> None:
        self.app = app
        self.remote = remote

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cause = self.refusal(HTTPConnection(scope)) if scope["type"] == "http" else None
        if cause:
            response = JSONResponse({"detail": cause}, 403)
            await response(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def refusal(self, request: HTTPConnection) -> str | None:
        """Why a `request` gets no answer, or None."""
        is_local = request.client is not None and is_loopback(request.client.host)
        if not (is_local or self.remote):
            return "this server answers only its own machine. Start it with --host, or with --conf remote true."
        if not self._is_own_name(request.url.hostname or ""):
            return "open this server by its address, or as localhost"
        if _is_from_other_origin(request):
            return "a page from another origin may not use this server"
        if "/proxy/" in request.scope["path"] and not _only_reads_studies(request):
            return "the DICOMweb server's studies may be read through this server, and nothing else"
        return None

    def _is_own_name(self, name: str) -> bool:
        if name == "localhost" or _address(name) is not None:
            return True
        return self.remote and name == socket.gethostname().lower()


def _only_reads_studies(request: HTTPConnection) -> bool:
    """MONAI Label's proxy would pass on uploads too, and paths that leave the DICOMweb root."""
    path = request.scope["path"]
    return request.scope["method"] == "GET" and ".." not in path and "%" not in path


def _is_from_other_origin(request: HTTPConnection) -> bool:
    """A link on another site may open the grading page, and nothing else."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host", ""):
        return True
    followed_link = headers.get("sec-fetch-dest") == "document" and request.url.path == "/"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link
