"""What the app adds to MONAI Label's web server: the reading page, its requests, plain errors and the guard."""

from __future__ import annotations

from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response

from monai_temporal.apps.label import review
from monai_temporal.apps.label.guard import Guard
from monai_temporal.apps.label.studies import UnknownImageError
from monai_temporal.utils.errors import InputError, user_error

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}
_TYPES = {".js": "text/javascript", ".css": "text/css"}
router = APIRouter()


def extend(server: FastAPI, *, remote: bool) -> None:
    """Add to a server that is starting. Our page takes the place of its own, which loads scripts from elsewhere.

    Args:
        server: MONAI Label's.
        remote: answer other machines.
    """
    server.router.routes[:0] = [*router.routes, *review.router.routes]
    server.add_exception_handler(InputError, _explain)
    server.add_exception_handler(OSError, _explain_failure)
    server.user_middleware.clear()  # its CORS headers invite every origin
    server.middleware_stack = Guard(server.build_middleware_stack(), remote=remote)


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, UnknownImageError) else 400)


def _explain_failure(request: Request, error: Exception) -> Response:
    """Such as a full disk, which a reader must hear of."""
    return JSONResponse({"detail": str(user_error(error) or error)}, 500)


@router.get("/", include_in_schema=False)
def page() -> Response:
    return FileResponse(_PAGE / "index.html", headers=_HEADERS)


@router.get("/review/page/{name}", include_in_schema=False)
def page_part(name: str) -> Response:
    parts = {path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES}
    if name not in parts:
        raise HTTPException(404, f"the page has no part {name!r}")
    return FileResponse(parts[name], media_type=_TYPES[parts[name].suffix], headers=_HEADERS)
