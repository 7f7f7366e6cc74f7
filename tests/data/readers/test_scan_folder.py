"""Finding the images in an export."""

import os
from pathlib import Path

import pydicom
import pytest
from radiograph_variants import encoded, image, levels, picture, save

from monai_temporal.data.readers import scan_folder
from monai_temporal.utils.errors import InputError

BYTES = levels(picture(20, 16), 255, "u1")


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return sorted(folder / name for name in files)


def test_an_export_gives_its_images_broken_ones_included_and_nothing_else(tmp_path):
    save(image(BYTES, 8), tmp_path / ".film")
    dicom, png = (tmp_path / ".film").read_bytes(), encoded(BYTES, "PNG")
    index = (Path(pydicom.__file__).parent / "data/test_files/dicomdirtests/DICOMDIR").read_bytes()
    listed = {"P1/S1/IM1": dicom, "P1/S1/IM2": b"", "P1/1.2.840.7": bytes(300), "P2/film.v2": dicom, "a.txt": png}
    listed |= {"broken.JPG": b"<html>", "phone.heic": b"\0\0\0\x18ftypheic"}
    others = {"DICOMDIR": index, "P1/index": index, "README": b"Open the viewer", "list.csv": b"image,id\n"}
    others |= {"viewer/run.exe": b"MZ\0", "viewer/run": b"\x7fELF\0", "Thumbs.db": b"\xd0\xcf\0", "LOCKFILE": b""}
    others |= {"._a.png": b"\0", ".cache/a.png": png, "__MACOSX/a.png": png, "bmi.csv": b"BMI,age\n" * 9}
    fill(tmp_path, others)
    os.mkfifo(tmp_path / "pipe")
    assert fill(tmp_path, listed) == scan_folder(tmp_path)


def test_links_are_followed_once_and_loops_end(tmp_path):
    png, root = encoded(BYTES, "PNG"), tmp_path / "root"
    fill(tmp_path, {"root/b/1.png": png, "outside/2.png": png, "sibling/3.png": png})
    links = {"a": "b", "b/loop": "..", "up": "..", "out": "../outside", "out2": "../outside", "gone.png": "nothing"}
    for name, target in (links | {"self.txt": "self.txt"}).items():
        (root / name).symlink_to(target)
    assert scan_folder(root) == [root / "b/1.png", root / "gone.png", root / "out/2.png"]


def test_a_missing_folder_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        scan_folder(tmp_path / "absent")
