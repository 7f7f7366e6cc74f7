"""The requests of the reading page. Each runs in a thread, so that a slow one holds up no other."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query
from fastapi.responses import FileResponse, Response
from monailabel.interfaces.utils.app import app_instance
from monailabel.utils.async_tasks.utils import tasks
from pydantic import BaseModel, Field

from monai_temporal.apps.label.agreement import agreement
from monai_temporal.apps.label.film_view import FilmView
from monai_temporal.apps.label.pictures import deep_film, heat_layer, thumbnail
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.saved_labels import FINAL, SETTLED
from monai_temporal.apps.label.tasks import FineTune
from monai_temporal.apps.label.tuning import TrainingProgress
from monai_temporal.apps.label.worklist import Selection, Worklist
from monai_temporal.data.tables import write_table
from monai_temporal.utils.errors import InputError

_PRIVATE = {"Cache-Control": "no-store"}
_HEAT_SHAPE = (512, 512)
"""The page stretches it over the film."""
_THUMBNAIL = 192
router = APIRouter(prefix="/review")


def _room() -> ReadingRoom:
    room = app_instance().room
    if not room:
        raise InputError("this bundle outlines lungs, and grades nothing. Use it from 3D Slicer or OHIF.")
    return room


def _awaited_room() -> Iterator[ReadingRoom]:
    room = _room()
    with room.ranking.paused():
        yield room


Room = Annotated[ReadingRoom, Depends(_room)]
AwaitedRoom = Annotated[ReadingRoom, Depends(_awaited_room)]
"""For a request that a reader waits for. The ranking gives way to it."""


class ListRequest(Selection):
    limit: int = Field(default=100, ge=0)


class NextRequest(Selection):
    after: str = ""
    skip: list[str] = Field(default_factory=list)


class FilmRequest(BaseModel):
    image: str
    reader: str = ""
    blind: bool = False


class GradeRequest(FilmRequest):
    digest: str
    """That of the film which the reader saw."""
    grades: dict[str, Any]
    """By side. None says that it can't be graded."""
    settle: bool = False
    revealed: bool = False
    """Whether the page had shown the film's answers, before the reader turned blind mode on."""
    page: str = ""
    """Tells one open page from another."""
    number: int = 0
    """Counts that page's saves."""


class NoteRequest(FilmRequest):
    note: str = Field(max_length=2000)


@router.get("/setup", summary="The bundle, and how its films are graded")
def setup(room: AwaitedRoom) -> dict[str, Any]:
    app = app_instance()
    return {
        "name": app.name,
        "use": app.description,
        "target": room.scale.target,
        "scale": room.scale.kind,
        "classes": room.scale.classes,
        "sided": room.is_sided,
        "per_patient": room.scale.task.question.per_patient,
        "heat": room.scale.task.heat_scale,
        "readers": room.archive.readers(),
    }


@router.get("/reader", summary="A typed name as grades are saved under it")
def reader(room: Room, name: str = "") -> dict[str, Any]:
    return {"reader": room.archive.reader(name)}


@router.get("/worklist", summary="The first films of a selection, the progress, and any warnings")
def worklist(room: Room, asked: Annotated[ListRequest, Query()]) -> dict[str, Any]:
    films = Worklist(room, asked)
    selected = films.films()
    dicomweb = app_instance().dicomweb
    warnings = [*room.archive.warnings(), dicomweb.problem if dicomweb else "", room.grader.notice()]
    return {
        "films": [films.entry(film) for film in selected[: asked.limit]],
        "selected": len(selected),
        "counts": films.counts(),
        "warnings": [warning for warning in warnings if warning],
        "standing": room.grader.model.standing.summary,
        "model": room.grader.bundles.in_use,
        "training": _training(room),
    }


@router.post("/next", summary="The id of the film that comes next in a selection")
def next_film(room: AwaitedRoom, asked: NextRequest) -> dict[str, Any]:
    film = Worklist(room, asked).next(asked.after, asked.skip)
    return {"id": film.id if film else None}


@router.get("/film", summary="A film's knees, grades and prediction")
def film(room: AwaitedRoom, asked: Annotated[FilmRequest, Query()]) -> dict[str, Any]:
    return FilmView(room, asked.reader, blind=asked.blind).present(asked.image)


@router.get("/course", summary="The grades and predictions of a patient's films, up to this one")
def course(room: AwaitedRoom, asked: Annotated[FilmRequest, Query()]) -> list[dict[str, Any]]:
    return FilmView(room, asked.reader, blind=asked.blind).course(asked.image)


@router.put("/grade", summary="Save a reader's grade of a chest or a knee, or settle a disagreement")
def grade(room: AwaitedRoom, asked: GradeRequest) -> dict[str, Any]:
    view = FilmView(room, asked.reader, blind=asked.blind)
    graded = room.archive.studies.film(asked.image)
    if room.archive.digest_of(graded) != asked.digest:
        raise InputError(f"the file of {graded.id} has changed since it was shown. Open it again.")
    is_blind = view.is_hidden(graded) and not asked.revealed
    tag = SETTLED if asked.settle else FINAL
    room.save(graded, asked.reader, asked.grades, page=asked.page, number=asked.number, tag=tag, blind=is_blind)
    return view.present(asked.image)


@router.delete("/grade", summary="Withdraw a reader's grades of a film")
def withdraw(room: AwaitedRoom, asked: Annotated[FilmRequest, Query()]) -> dict[str, Any]:
    room.amend(room.archive.studies.film(asked.image), asked.reader, grades={})
    return FilmView(room, asked.reader, blind=asked.blind).present(asked.image)


@router.put("/note", summary="Save a reader's note on a film")
def note(room: AwaitedRoom, asked: NoteRequest) -> dict[str, Any]:
    room.amend(room.archive.studies.film(asked.image), asked.reader, note=asked.note.strip())
    return {}


@router.get("/agreement", summary="How well each two readers agree")
def readers_agreement(room: Room) -> list[dict[str, Any]]:
    return agreement(room)


@router.get("/pixels", summary="A film's values as little-endian uint16, row by row. The header Film has its window")
def pixels(room: AwaitedRoom, image: str) -> Response:
    deep = deep_film(room.archive.studies.film(image).rows[0], room.grader.model.prepare)
    height, width = deep.values.shape
    facts = json.dumps({"width": width, "height": height, "black": deep.black, "white": deep.white})
    return Response(deep.values.tobytes(), media_type="application/octet-stream", headers=_PRIVATE | {"Film": facts})


@router.get("/thumbnail", summary="A film as a small PNG")
def small_picture(room: AwaitedRoom, image: str) -> Response:
    picture = thumbnail(room.archive.studies.film(image).rows[0], room.grader.model.prepare, _THUMBNAIL)
    return Response(picture, media_type="image/png", headers=_PRIVATE)


@router.get("/heat", summary="A film's heat map as a PNG to stretch over it")
def heat(room: AwaitedRoom, image: str) -> Response:
    layer = heat_layer(room.grader.heat(room.archive.studies.of(image), _HEAT_SHAPE))
    return Response(layer, media_type="image/png", headers=_PRIVATE)


@router.get("/models", summary="The fine-tuned bundles, and which is in use")
def models(room: Room) -> dict[str, Any]:
    bundles = room.grader.bundles
    return {"in_use": bundles.in_use, "tuned": [bundles.record(number) for number in bundles.numbers[1:]]}


@router.put("/models", summary="Choose the bundle to predict with. 0 is the one that is served")
def use_model(room: Room, number: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
    room.grader.bundles.use(number)
    return models(room)


@router.get("/manifest.csv", summary="The studies and their labels as a manifest")
def manifest(room: AwaitedRoom) -> Response:
    path = room.archive.work / "manifest.csv"
    write_table(room.export(), path)
    return FileResponse(path, filename=path.name, headers=_PRIVATE)


def _training(room: ReadingRoom) -> dict[str, Any]:
    """The `status` of the latest fine-tuning in the background, with its progress or its `error`."""
    if not tasks("train"):
        return {}
    task = tasks("train")[-1]
    found = {"id": task["id"], "status": task["status"]}
    if task["status"] == "ERROR":
        said = TrainingProgress(room.archive.work).read().get("error")
        return found | {"error": said or " ".join(list(task["details"])[-1:])}
    return found | FineTune(room).progress()
