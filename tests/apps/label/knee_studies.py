"""Drawn knees as studies, and the small stored bundle that grades them."""

import numpy as np
from PIL import Image
from radiograph_variants import image, levels, save
from stored.format_1_files import FORMAT_1

from monai_temporal.data.phantom import draw_knee

KNEE_BUNDLE = FORMAT_1 / "knee_bundle"
CHEST_BUNDLE = FORMAT_1 / "site_bundle"


def write_knee(path, patient, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * draw_knee(patient, **options).pixels).astype(np.uint8)).save(path)


def write_dicom_knee(path, patient, visit=0, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"BodyPartExamined": "KNEE", "PatientID": f"00{patient}", "StudyDate": f"202{visit}0304"}
    save(image(levels(draw_knee(patient, visit).pixels, 4095), **(header | tags)), path)
