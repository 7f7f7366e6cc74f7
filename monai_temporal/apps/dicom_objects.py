"""The content of the DICOM results. Importing this module needs highdicom."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import TM

from monai_temporal import __version__
from monai_temporal.data.readers.dicom_file import DicomFile
from monai_temporal.data.readers.guard import Refusal
from monai_temporal.metrics.calibration import Calibration

SCHEME = "99MONAITEMPORAL"
"""The private coding scheme of grades, outcomes and their probabilities."""

Prediction = Mapping[str, Any]
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_ALWAYS = ("PatientName", "PatientID", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")
_SITES = {"chest": Code("816094009", "SCT", "Chest"), "knee": Code("72696002", "SCT", "Knee")}
_SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_RADIOGRAPH = Code("43468-8", "LN", "XR unspecified body region")


class ResultObjects:
    """Builds the Structured Report (TID 1500) and the Secondary Capture of one film.

    Args:
        metadata: the bundle's ``metadata.json``.
        weights: the SHA-256 of the model's weights, which the report records.
        standing: a sentence on how the model was measured, which the report records too.
    """

    def __init__(
        self, metadata: Mapping[str, Any], anatomy: str, calibration: Calibration, weights: str, standing: str
    ) -> None:
        self.anatomy, self.use, self.classes = anatomy, metadata["intended_use"], len(calibration.bias)
        self.device = uid.generate_uid(entropy_srcs=[weights])
        facts = [
            self.use,
            standing,
            f"Target: {metadata['target']}",
            f"Probabilities: {'calibrated' if calibration.is_calibrated else 'not calibrated'}",
            *([] if calibration.threshold is None else [f"Yes from a risk of {calibration.threshold:.4f}"]),
            f"SHA-256 of the weights: {weights}",
        ]
        self.algorithm = hd.sr.AlgorithmIdentification(metadata["name"], metadata["version"], facts)

    def __call__(
        self, tags: DicomFile, predictions: Sequence[Prediction], picture: np.ndarray
    ) -> tuple[Dataset, Dataset]:
        """`predictions` are the film's rows of ``predictions.csv``, and `picture` is uint8 (H, W, 3)."""
        source = _identity(tags)
        return self._report(source, predictions), self._capture(source, predictions, picture)

    def _report(self, source: Dataset, predictions: Sequence[Prediction]) -> Dataset:
        device = hd.sr.DeviceObserverIdentifyingAttributes(self.device, name="monai_temporal")
        content = hd.sr.MeasurementReport(
            hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
            _RADIOGRAPH,
            [self._group(source, prediction) for prediction in predictions],
        )
        return hd.sr.ComprehensiveSR(
            [source],
            content,
            is_complete=True,
            coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="monai_temporal results")],
            **_new_series(9001, "Model prediction (research only)"),
        )

    def _group(self, source: Dataset, prediction: Prediction) -> hd.sr.MeasurementsAndQualitativeEvaluations:
        found, side = int(prediction["prediction"]), _SIDES.get(prediction["side"]) if self.anatomy == "knee" else None
        if self.classes == 2:
            answer = _code("OUTCOME", "Predicted outcome"), codes.SCT.Yes if found else codes.SCT.No
            numbers = {_code("RISK", "Risk of the outcome"): prediction["p_1"]}
        else:
            answer = _code("KL", "Kellgren-Lawrence grade"), _code(f"KL{found}", f"KL {found}")
            numbers = {_code(f"P_KL{k}", f"Probability of KL {k}"): prediction[f"p_{k}"] for k in range(self.classes)}
            numbers[_code("P_KL2_OR_MORE", "Probability of KL 2 or more")] = prediction["kl2_or_more"]
        name = f"{side.meaning} knee" if side else self.anatomy.capitalize()
        group = hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), name),
            algorithm_id=self.algorithm,
            finding_sites=[hd.sr.FindingSite(_SITES[self.anatomy], laterality=side)],
            measurements=[hd.sr.Measurement(code, round(p, 6), codes.UCUM.NoUnits) for code, p in numbers.items()],
            qualitative_evaluations=[hd.sr.QualitativeEvaluation(*answer)],
            source_images=[hd.sr.SourceImageForMeasurementGroup(source.SOPClassUID, source.SOPInstanceUID)],
        )
        for code, text in self._doubts(prediction).items():  # highdicom's template takes coded evaluations alone
            group[0].ContentSequence.append(hd.sr.TextContentItem(code, text, hd.sr.RelationshipTypeValues.CONTAINS))
        return group

    def _doubts(self, prediction: Prediction) -> dict[Code, str]:
        """Those of `prediction_set` and `note` that aren't empty, with the classes by name."""
        names = ["No", "Yes"] if self.classes == 2 else [f"KL {grade}" for grade in range(self.classes)]
        possible = re.sub(r"\d+", lambda number: names[int(number[0])], prediction["prediction_set"])
        doubts = {_code("PREDICTION_SET", "Not ruled out"): possible, codes.DCM.Comment: prediction["note"]}
        return {code: text for code, text in doubts.items() if text}

    def _comments(self, predictions: Sequence[Prediction]) -> str:
        lines = [self.use]
        for prediction in predictions:
            side = _SIDES.get(prediction["side"]) if self.anatomy == "knee" else None
            subject = f"{side.meaning} knee. " if side else ""
            lines += [f"{subject}{code.meaning}: {text}" for code, text in self._doubts(prediction).items()]
        return "\r\n".join(lines)

    def _capture(self, source: Dataset, predictions: Sequence[Prediction], picture: np.ndarray) -> Dataset:
        capture = hd.sc.SCImage(
            picture,
            "RGB",
            8,
            "PATIENT",
            source.StudyInstanceUID,
            patient_orientation=("L", "F"),
            **_new_series(9002, "Model heat map (research only)"),
        )
        capture.copy_patient_and_study_information(source)
        capture.PatientOrientation = []  # highdicom insists on one, and most films leave theirs unsaid
        capture.ConversionType, capture.BodyPartExamined = "WSD", self.anatomy.upper()
        capture.ImageComments = self._comments(predictions)
        capture.DerivationDescription = "Grad-CAM over the film: where the evidence lies, not how strong it is"
        capture.SourceImageSequence = [reference := Dataset()]
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
        if self.anatomy == "knee" and len(predictions) > 1:
            capture.ImageLaterality = "B"
        elif self.anatomy == "knee":
            capture.Laterality = predictions[0]["side"]
        return capture


def _code(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


def _new_series(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "monai_temporal",
        "software_versions": __version__,
        "content_qualification": "RESEARCH",
        "specific_character_set": "ISO_IR 192",
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def _identity(tags: DicomFile) -> Dataset:
    """What an archive files a film by, decoded. A malformed date, time or sex becomes unknown."""
    source, sex = Dataset(), tags.text("PatientSex")
    source.PatientSex = sex[0] if sex in ("F", "M", "O", "FEMALE", "MALE") else ""
    source.StudyDate, source.PatientBirthDate = _date(tags.text("StudyDate")), _date(tags.text("PatientBirthDate"))
    source.StudyTime = _time(tags.text("StudyTime"))
    for keyword in (*_UIDS, *_ALWAYS, *_IF_PRESENT):
        value = tags.dataset.get(keyword)
        if keyword in _UIDS and not value:
            raise Refusal(f"the source has no {keyword}")
        if value or keyword in _ALWAYS:
            setattr(source, keyword, "\\".join(map(str, value)) if _is_several(value) else str(value or ""))
    if not source.SOPClassUID.name.endswith(("Image Storage", "For Presentation", "For Processing")):
        raise Refusal("the source's SOP class is not that of a standard image")
    return source


def _is_several(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _date(text: str) -> str:
    digits = re.sub(r"[-./]", "", text)
    try:
        return digits if datetime.date.fromisoformat(digits) and digits.isdigit() else ""
    except ValueError:
        return ""


def _time(text: str) -> str:
    try:
        return str(TM(text.replace(":", "")) or "")
    except ValueError:
        return ""
