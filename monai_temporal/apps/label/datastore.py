"""MONAI Label's datastore over our studies. Its own skips DICOM files and subfolders."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from monai_temporal.apps.label.archive import Archive
from monai_temporal.apps.label.dicomweb import UIDS, DicomWebStudies
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.saved_labels import FINAL, SETTLED, Record
from monai_temporal.apps.label.studies import ListedFilm
from monai_temporal.apps.label.verdicts import State
from monai_temporal.apps.label.volumes import film_volume
from monai_temporal.apps.label.worklist import Selection, Worklist
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import write_json

_ANSWERS = {"grade", "ungradable"}


class FilmStore(Datastore):
    """A label's id is its image's. A grade comes as ``{"grade": 2}``, in a label's parameters or as its JSON file.

    Its reader is the `reader` beside it, or else the `client_id` that MONAI Label's clients send.

    Args:
        archive: the films and what was saved for them.
        room: takes grades. None where the bundle outlines lungs.
        dicomweb: the server that the films come from, if they do.
    """

    def __init__(self, archive: Archive, room: ReadingRoom | None, dicomweb: DicomWebStudies | None = None) -> None:
        self.archive = archive
        self.room = room
        self.dicomweb = dicomweb

    def film(self, image: str) -> ListedFilm:
        """The film whose id is `image`. OHIF calls one from DICOMweb by the UID of its series."""
        studies = self.archive.studies
        if self.dicomweb and image not in studies.films:
            image = next((name for name in studies.films if Path(name).parent.name == image), image)
        return studies.film(image)

    def name(self) -> str:
        return self.dicomweb.url if self.dicomweb else self.archive.studies.source.name

    def description(self) -> str:
        return "Radiographs"

    def refresh(self) -> None:
        self.archive.refresh()

    def list_images(self) -> list[str]:
        return self.archive.studies.ids

    def get_labeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        """With a classifier, a film has its final label once a reader has graded it, and not once it is outlined."""
        tag = label_tag or FINAL
        if self.room and tag == FINAL:
            return Worklist(self.room, Selection()).read_by_anybody()
        return [film.id for film in self.archive.studies.films.values() if self._uploaded(film, tag)]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        done = set(self.get_labeled_images(label_tag))
        return [image for image in self.list_images() if image not in done]

    def outlined_by(self, reader: Any) -> list[str]:
        """The ids of the films for which this `reader` has saved a final label map."""
        name = self.archive.reader(reader)
        return [
            film.id
            for film in self.archive.studies.films.values()
            if any(one.reader == name and _is_label_map(one) for one in self._records(film, FINAL))
        ]

    def get_image_uri(self, image_id: str) -> str:
        return str(film_volume(self.film(image_id).path, self.archive.work / "volumes"))

    def get_image(self, image_id: str, params: Any = None) -> bytes:
        return Path(self.get_image_uri(image_id)).read_bytes()

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        film = self.film(image_id)
        info = {"name": Path(film.path).name + ".nii.gz"}
        if self.dicomweb:
            info |= dict(zip(UIDS, Path(film.id).with_suffix("").parts, strict=True))
        return info

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        if set(info) != {"strategy"}:  # MONAI Label notes when it served a film, and nothing here reads that
            self._unchangeable()

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return {record.tag: image_id for record in self.archive.records(self.film(image_id)) if record.file}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return image_id if self.get_label_uri(image_id, tag) else ""

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        """The label map that was saved last, or else the film's grades as they stand now."""
        film = self.film(label_id)
        record = self._uploaded(film, label_tag)
        grades = self._grades(film) if label_tag == FINAL else {}
        if grades and not (record and _is_label_map(record)):
            path = self.archive.work / "volumes" / f"{self.archive.digest_of(film)[:24]}.json"
            write_json(path, {"grade": grades if len(grades) > 1 else next(iter(grades.values()))})
            return str(path)
        return str(self.archive.labels.files / record.file) if record else ""

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> bytes | None:
        file = self.get_label_uri(label_id, label_tag)
        return Path(file).read_bytes() if file else None

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        film = self.film(label_id)
        records = self._records(film, label_tag)
        if not records:
            return {}
        grades = self._grades(film) if label_tag == FINAL else records[-1].grades
        readers = {record.reader: record.grades for record in records if record.grades}
        return records[-1].info | {"grades": grades, "readers": readers}

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        file = Path(label_filename)
        if file.suffix == ".json":
            with suppress(ValueError, TypeError):
                label_info = json.loads(file.read_bytes()) | label_info
            if _ANSWERS.isdisjoint(label_info):
                raise InputError('expected a label such as {"grade": 2}')
        tag = getattr(label_tag, "value", label_tag)  # MONAI Label passes text or an enum
        self._save(self.film(image_id), tag, label_info, upload=file)
        return image_id

    def update_label_info(self, label_id: str, label_tag: str, info: dict[str, Any]) -> None:
        self._save(self.film(label_id), label_tag, info)

    def remove_label(self, label_id: str, label_tag: str) -> None:
        """Every reader's goes, and stays among their earlier values."""
        film = self.film(label_id)
        tags = (FINAL, SETTLED) if label_tag == FINAL else (label_tag,)
        for record in self.archive.records(film):
            if record.tag in tags:
                self.archive.save(record.followed_by(grades={}, info={}, file=""))

    def _save(self, film: ListedFilm, tag: str, info: dict[str, Any], upload: Path | None = None) -> None:
        reader = info.get("reader") or info.get("client_id") or ""
        changes = {}
        if not _ANSWERS.isdisjoint(info):
            if not self.room:
                raise InputError("this bundle outlines lungs, and takes no grade")
            changes = self.room.graded(film, reader, _answers(self.room, film, info), tag=tag)
        with self.archive.labels.lock:
            record = self.archive.record(film, tag, reader)
            whole_info = info if upload else record.info | info
            self.archive.save(record.followed_by(info=whole_info, **changes), upload)

    def _records(self, film: ListedFilm, tag: str) -> list[Record]:
        return [record for record in self.archive.records(film) if record.tag == tag]

    def _uploaded(self, film: ListedFilm, tag: str) -> Record | None:
        return next((record for record in reversed(self._records(film, tag)) if record.file), None)

    def _grades(self, film: ListedFilm) -> dict[str, Any]:
        verdicts = self.room.verdicts().get(film.id, {}) if self.room else {}
        return {side: one.grade for side, one in verdicts.items() if one.state not in (State.NONE, State.DISPUTED)}

    def datalist(self) -> list[dict[str, Any]]:
        return [
            {"image": self.film(image).path, "label": self.get_label_uri(image, FINAL)}
            for image in self.get_labeled_images()
        ]

    def status(self) -> dict[str, Any]:
        tags = {FINAL, *(record.tag for record in self.archive.labels.all())} - {SETTLED}
        counts = {tag: len(self.get_labeled_images(tag)) for tag in sorted(tags)}
        return {"total": len(self.archive.studies.films), "completed": counts[FINAL], "label_tags": counts}

    def json(self) -> dict[str, Any]:
        objects = {}
        for film in self.archive.studies.films.values():
            labels: dict[str, dict[str, Any]] = defaultdict(dict)
            for record in self.archive.records(film):
                labels[record.tag]["info"] = record.info
            objects[film.id] = {"image": {"ext": ".nii.gz", "info": {}}, "labels": labels}
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def _unchangeable(self, *arguments: Any) -> NoReturn:
        raise InputError("the server never changes or copies the studies. Add or remove films in their folder.")

    add_image = _unchangeable
    remove_image = _unchangeable
    set_name = _unchangeable
    set_description = _unchangeable
    get_dataset_archive = _unchangeable


def _is_label_map(record: Record) -> bool:
    return bool(record.file) and not record.file.endswith(".json")


def _answers(room: ReadingRoom, film: ListedFilm, info: Mapping[str, Any]) -> dict[str, Any]:
    """A client's label as an answer for each of the film's sides, or for each that the model takes."""
    sides = room.sides(film)
    if "grade" not in info and info["ungradable"] is True:
        return dict.fromkeys(sides)
    grade = info.get("grade")
    is_by_side = isinstance(grade, Mapping) and (room.is_sided or "" in grade)
    if not is_by_side:
        room.scale.checked(grade)
    usable = [side for side in sides if side in room.ranking.examine(film)["sides"]] or sides
    answers = dict(grade) if is_by_side else {usable[0]: grade}  # type: ignore[arg-type]
    if set(answers) not in (set(sides), set(usable)):
        raise InputError(f"expected a grade for each of the sides {sides}, got {grade!r}")
    return answers
