"""MONAI Label's datastore over our studies. Its own skips DICOM files and subfolders."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.studies import FINAL, SavedLabels, Studies
from monai_temporal.apps.label.volumes import film_volume
from monai_temporal.utils.errors import InputError


class FilmStore(Datastore):
    """A label's id is its image's. A grade comes as ``{"grade": 2}``, in a label's parameters or as its JSON file.

    Args:
        studies: the films.
        work: the folder that holds the saved labels, and the films as NIfTI files.
        grader: checks grades. None where the bundle outlines lungs.
    """

    def __init__(self, studies: Studies, work: Path, grader: Grader | None) -> None:
        self.studies = studies
        self.work = work
        self.grader = grader
        self.labels = SavedLabels(work / "labels")

    def name(self) -> str:
        return self.studies.source.name

    def description(self) -> str:
        return "Radiographs"

    def refresh(self) -> None:
        self.studies.refresh()

    def list_images(self) -> list[str]:
        return self.studies.ids

    def get_labeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        """With a classifier, a film has its final label once it is graded, and not once it is outlined."""
        tag = label_tag or FINAL
        content = "grades" if self.grader and tag == FINAL else "file"
        done = {record["image"] for record in self.labels.all() if record["tag"] == tag and record[content]}
        return [image for image in self.studies.ids if image in done]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        done = set(self.get_labeled_images(label_tag))
        return [image for image in self.studies.ids if image not in done]

    def get_image_uri(self, image_id: str) -> str:
        return str(film_volume(self.studies.of(image_id)["image"].iloc[0], self.work / "volumes"))

    def get_image(self, image_id: str, params: Any = None) -> bytes:
        return Path(self.get_image_uri(image_id)).read_bytes()

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        return {"name": Path(self.studies.of(image_id)["image"].iloc[0]).name + ".nii.gz"}

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        if set(info) != {"strategy"}:  # MONAI Label notes when it served a film, and nothing here reads that
            self._unchangeable()

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        records = self.labels.all()
        return {record["tag"]: image_id for record in records if record["image"] == image_id and record["file"]}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return image_id if self.labels.file(image_id, tag) else ""

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        return str(self.labels.file(label_id, label_tag) or "")

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> bytes | None:
        file = self.labels.file(label_id, label_tag)
        return file.read_bytes() if file else None

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        record = self.labels.get(label_id, label_tag)
        if not record:
            return {}
        return record["info"] | {"grades": record["grades"]}

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        file = Path(label_filename)
        tag = getattr(label_tag, "value", label_tag)  # MONAI Label passes text or an enum
        if file.suffix == ".json":
            with suppress(ValueError, TypeError, KeyError):
                label_info = {"grade": json.loads(file.read_bytes())["grade"]} | label_info
            if "grade" not in label_info:
                raise InputError('expected a label such as {"grade": 2}')
        self.labels.save(image_id, tag, upload=file, **self._changes(image_id, label_info))
        return image_id

    def update_label_info(self, label_id: str, label_tag: str, info: dict[str, Any]) -> None:
        old = self.labels.get(label_id, label_tag)
        if old:
            info = old["info"] | info
        self.labels.save(label_id, label_tag, **self._changes(label_id, info))

    def remove_label(self, label_id: str, label_tag: str) -> None:
        if self.labels.get(label_id, label_tag):
            self.labels.save(label_id, label_tag, grades={}, info={}, file="")

    def _changes(self, image: str, info: dict[str, Any]) -> dict[str, Any]:
        rows = self.studies.of(image)
        if "grade" not in info:
            return {"info": info}
        if not self.grader:
            raise InputError("this bundle outlines lungs, and takes no grade")
        return {"info": info, "grades": self.grader.checked(rows, info["grade"])}

    def datalist(self) -> list[dict[str, Any]]:
        return [
            {"image": self.studies.of(image)["image"].iloc[0], "label": self.get_label_uri(image, FINAL)}
            for image in self.get_labeled_images()
        ]

    def status(self) -> dict[str, Any]:
        tags = {record["tag"] for record in self.labels.all()}
        counts = {tag: len(self.get_labeled_images(tag)) for tag in sorted(tags)}
        return {"total": len(self.studies.ids), "completed": counts.get(FINAL, 0), "label_tags": counts}

    def json(self) -> dict[str, Any]:
        objects = {image: {"image": {"ext": ".nii.gz", "info": {}}, "labels": {}} for image in self.studies.ids}
        for record in self.labels.all():
            if record["image"] in objects:
                objects[record["image"]]["labels"][record["tag"]] = {"info": record["info"]}
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def _unchangeable(self, *arguments: Any) -> NoReturn:
        raise InputError("the server never changes or copies the studies. Add or remove films in their folder.")

    add_image = _unchangeable
    remove_image = _unchangeable
    set_name = _unchangeable
    set_description = _unchangeable
    get_dataset_archive = _unchangeable
