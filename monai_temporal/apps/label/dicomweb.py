"""Studies from a DICOMweb server. They are copied to a folder, and nothing is ever sent back."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom.datadict import tag_for_keyword

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import atomic_path, digest

logger = logging.getLogger(__name__)
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
"""They make a copy's path, in this order."""
_UID = re.compile(r"[0-9]+(\.[0-9]+)*")
_MODALITIES = ("CR", "DX")
_AS_STORED = (("application/dicom", "*"),)
_PAGE = 500
_TIMEOUT = 30


class DicomWebStudies:
    """A DICOMweb server's radiographs.

    Args:
        url: its root, such as ``http://127.0.0.1:8042/dicom-web``.
        work: the server's folder, which takes the copies.
        search: what the films must match, as in ``BodyPartExamined=KNEE,StudyDate=20240101-``.
        login: a user's name and password, where the server asks for them.

    Attributes:
        folder: holds the copies.
        problem: what went wrong when the server was last asked. Empty if nothing did.
    """

    def __init__(self, url: str, work: Path, search: str = "", login: tuple[str, str] | None = None) -> None:
        if urlsplit(url).username:
            raise InputError(
                "--studies: expected an address with no login in it. "
                "Set MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD."
            )
        self.url = url.rstrip("/")
        self.filters = _filters(search)
        self.folder = work / "dicomweb" / digest(self.url, self.filters)
        self.problem = ""
        session = requests.Session()
        session.auth = login
        session.request = partial(session.request, timeout=_TIMEOUT)  # type: ignore[method-assign]
        self._client = DICOMwebClient(self.url, session=session)
        self._client.set_http_retry_params(retry=False)

    def start(self) -> None:
        """Make sure that there is a film to show. Copies from an earlier start do, if the server is down."""
        if not any(self.folder.glob("*/*/[0-9]*.dcm")) and not self.fetch(most=1):
            raise InputError(self.problem or f"{self.url} has no film that matches {self.filters or _MODALITIES}")

    def fetch(self, most: int | None = None) -> int:
        """Copy the films that aren't here yet, or the `most` that are wanted of them, and tell how many came."""
        count = 0
        problem = ""
        try:
            for uids in self._instances():
                path = self.folder / uids[0] / uids[1] / f"{uids[2]}.dcm"
                if path.exists():
                    continue
                try:
                    self._copy(uids, path)
                    count += 1
                except requests.HTTPError as error:
                    problem = f"The DICOMweb server lists a film that it doesn't hand out: {error}"
                if count == most:
                    break
        except (OSError, ValueError) as error:
            problem = f"The DICOMweb server {self.url} can't be read: {error}"
        if problem not in ("", self.problem):
            logger.warning("%s", problem)
        self.problem = problem
        return count

    def _copy(self, uids: list[str], path: Path) -> None:
        film = self._client.retrieve_instance(uids[0], uids[1], uids[2], media_types=_AS_STORED)
        with atomic_path(path) as unfinished:
            film.save_as(unfinished)

    def _instances(self) -> Iterator[list[str]]:
        """The UIDs of each matching film. They become a path, so anything that isn't a UID is passed over."""
        modalities = [self.filters["Modality"]] if "Modality" in self.filters else _MODALITIES
        for modality in modalities:
            filters = self.filters | {"Modality": modality}
            offset = 0
            earlier_page = None
            while page := self._client.search_for_instances(
                search_filters=filters, fields=list(UIDS), limit=_PAGE, offset=offset
            ):
                if page == earlier_page:  # the server ignores the offset
                    break
                earlier_page = page
                offset += len(page)
                for instance in page:
                    uids = [_value(instance, keyword) for keyword in UIDS]
                    if all(_UID.fullmatch(uid) for uid in uids):
                        yield uids


def _value(instance: dict[str, Any], keyword: str) -> str:
    values = instance.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value")
    return str(values[0]) if values else ""


def _filters(search: str) -> dict[str, str]:
    filters = {}
    for pair in filter(None, map(str.strip, search.split(","))):
        keyword, _, value = pair.partition("=")
        if tag_for_keyword(keyword) is None or not value:
            raise InputError(
                f"--dicomweb_filter: expected a DICOM keyword and a value, as in PatientID=7, got {pair!r}"
            )
        filters[keyword] = value
    return filters
