"""What the app adds to MONAI Label's web server: the grading page, the export, plain errors and the guard."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from monailabel.interfaces.utils.app import app_instance
from torch.nn import functional as F

from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.guard import Guard
from monai_temporal.apps.label.studies import UnknownImageError
from monai_temporal.data.tables import write_table
from monai_temporal.utils.errors import InputError
from monai_temporal.visualize.overlay import colour_overlay

_PAGE = Path(__file__).with_name("page")
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"}
_LONGEST = 1400
router = APIRouter()


def extend(server: FastAPI, *, remote: bool) -> None:
    """Add to a server that is starting. Our page takes the place of its own, which loads scripts from elsewhere.

    Args:
        server: MONAI Label's.
        remote: answer other machines.
    """
    server.router.routes[:0] = router.routes
    server.add_exception_handler(InputError, _explain)
    server.user_middleware.clear()  # its CORS headers invite every origin
    server.middleware_stack = Guard(server.build_middleware_stack(), remote=remote)


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, UnknownImageError) else 400)


def _grader() -> Grader:
    grader = app_instance().grader
    if not grader:
        raise InputError("this bundle outlines lungs, and grades nothing. Use it from 3D Slicer or OHIF.")
    return grader


@router.get("/", include_in_schema=False)
def page() -> Response:
    return FileResponse(_PAGE / "index.html", headers=_POLICY)


@router.get("/review/page.js", include_in_schema=False)
@router.get("/review/page.css", include_in_schema=False)
def page_part(request: Request) -> Response:
    return FileResponse(_PAGE / ("page.js" if request.url.path.endswith(".js") else "page.css"))


# These are coroutines like MONAI Label's own, so that one request at a time has the model.
@router.get("/review/picture", summary="A film as a PNG, with or without its heat map")
async def picture(image: str, heat: bool = False) -> Response:
    grader = _grader()
    rows = app_instance().store.studies.of(image)
    film = grader.model.prepare.read(rows.to_dict("records")[0]).image
    scale = min(_LONGEST / max(film.shape), 1)
    pixels = F.interpolate(film[None], scale_factor=scale, mode="bilinear", antialias=True)[0, 0].numpy().clip(0, 1)
    evidence = grader.heat(rows, pixels.shape) if heat else np.zeros_like(pixels)
    file = io.BytesIO()
    colour_overlay(pixels, evidence).save(file, "PNG", compress_level=1)
    return Response(file.getvalue(), media_type="image/png", headers={"Cache-Control": "no-store"})


@router.get("/review/manifest.csv", summary="The studies and their saved grades as a manifest")
async def manifest() -> Response:
    app = app_instance()
    path = _grader().work / "manifest.csv"
    write_table(app.store.studies.manifest(app.store.labels.grades(), app.target), path)
    return FileResponse(path, filename=path.name, headers={"Cache-Control": "no-store"})
