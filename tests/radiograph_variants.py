"""Write one picture in the many ways that imaging systems store it.

same/       files that a correct viewer shows as the picture
bad/        files that hold no usable frontal radiograph
ambiguous/  files whose header does not settle polarity or orientation
"""

from __future__ import annotations

import io
import tempfile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import openjpeg
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

SPACING = 0.2  # millimetres
PYDICOM_3 = pydicom.__version__ >= "3"
JPEG_LOSSLESS = uid.UID("1.2.840.10008.1.2.4.57")
CR = uid.ComputedRadiographyImageStorage
DX = uid.DigitalXRayImageStorageForPresentation
SC = uid.SecondaryCaptureImageStorage


def levels(picture: np.ndarray, top: int, dtype: str = "u2") -> np.ndarray:
    """Turn a picture in [0, 1] into integers in [0, top]."""
    return np.rint(picture * top).astype(dtype)


def item(**tags: Any) -> Dataset:
    ds = Dataset()
    ds.update(tags)
    return ds


def window(low: float, high: float) -> dict[str, Any]:
    """The linear window that maps `low` to its minimum and `high` to its maximum (PS3.3 C.11.2.1.2)."""
    return {"WindowCenter": (low + high + 1) / 2, "WindowWidth": high - low + 1}


def rescale(slope: float, intercept: float) -> dict[str, Any]:
    return {"RescaleSlope": slope, "RescaleIntercept": intercept, "RescaleType": "US"}


def lut(curve: np.ndarray, first: int = 0, **tags: Any) -> list[Dataset]:
    """A one-item LUT sequence with 16-bit entries (PS3.3 C.11.2.1.1)."""
    ds = item(**tags)
    ds.add_new("LUTDescriptor", "US", [len(curve), first, 16])
    ds.add_new("LUTData", "OW", levels(curve, 65535, "<u2").tobytes())
    return [ds]


def instance(sop_class: str, modality: str) -> Dataset:
    """The patient, study and series attributes that every object needs."""
    ds = item(SOPClassUID=sop_class, Modality=modality, PatientName="Doe^Jane", PatientID="P001", PatientSex="F")
    ds.update({"StudyDate": "20200102", "StudyTime": "120000", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1})
    ds.update(dict.fromkeys(["PatientBirthDate", "ReferringPhysicianName", "AccessionNumber", "Manufacturer"], ""))
    ds.file_meta = FileMetaDataset()
    ds.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return ds


def image(pixels: np.ndarray, bits: int = 12, mono: int = 2, sop_class: str = CR, **tags: Any) -> Dataset:
    """An image object. DX forbids signed pixels and rescaling, and CR forbids colour (PS3.3 C.8.11.3, C.8.1.2)."""
    ds = instance(sop_class, {CR: "CR", DX: "DX"}.get(sop_class, "OT"))
    colour = pixels.ndim == 3 and pixels.shape[-1] == 3
    *frames, ds.Rows, ds.Columns = pixels.shape[: pixels.ndim - colour]
    ds.update({"NumberOfFrames": frames[0]} if frames else {})
    ds.update({"PlanarConfiguration": 0} if colour else {})
    ds.PhotometricInterpretation, ds.SamplesPerPixel = ("RGB", 3) if colour else (f"MONOCHROME{mono}", 1)
    ds.BitsAllocated, ds.BitsStored, ds.HighBit = 8 * pixels.itemsize, bits, bits - 1
    ds.PixelRepresentation = int(pixels.dtype.kind == "i")
    ds.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", pixels.tobytes() + bytes(pixels.nbytes % 2))
    ds.update({"BodyPartExamined": "CHEST", "PatientOrientation": ["L", "F"]})
    if sop_class in (CR, DX):
        ds.update({"ViewPosition": "PA", "ImagerPixelSpacing": [SPACING, SPACING]})
    else:
        ds.ConversionType = "WSD"
    if sop_class == DX:
        ds.update(rescale(1, 0) | window(0, 2**bits - 1))
        ds.ImageType = ["ORIGINAL", "PRIMARY", ""]
        ds.PresentationIntentType = "FOR PRESENTATION"
        ds.PresentationLUTShape = "INVERSE" if mono == 1 else "IDENTITY"
        ds.PixelIntensityRelationship, ds.PixelIntensityRelationshipSign = "LOG", 1 if mono == 1 else -1
        ds.AnatomicRegionSequence = [item(CodeValue="816094009", CodingSchemeDesignator="SCT", CodeMeaning="Chest")]
        ds.update({"ImageLaterality": "U", "LossyImageCompression": "00", "BurnedInAnnotation": "NO"})
        ds.update({"DetectorType": "", "PositionerType": "", "AcquisitionContextSequence": []})
    ds.update(tags)
    return ds


def save(ds: Dataset, path: Path, syntax: str | None = None) -> None:
    """Write a DICOM Part 10 file whose UIDs depend only on its name."""
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(ds, keyword, uid.generate_uid(entropy_srcs=[path.name, keyword]))
    ds.file_meta.TransferSyntaxUID = syntax or ds.file_meta.TransferSyntaxUID
    write_encoded(ds, path, ds.file_meta.TransferSyntaxUID, part_10=True)


def write_encoded(ds: Dataset, path: Path, syntax: uid.UID, *, part_10: bool) -> None:
    """The tests also run under pydicom 2, which MONAI Label needs."""
    if PYDICOM_3:
        encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
        pydicom.dcmwrite(path, ds, enforce_file_format=part_10, **encoding)
    else:
        ds.is_implicit_VR, ds.is_little_endian = syntax.is_implicit_VR, syntax.is_little_endian
        pydicom.dcmwrite(path, ds, write_like_original=not part_10)


def encode_with_gdcm(ds: Dataset, syntax: str) -> None:
    """Replace the pixel data by GDCM's encoding of it, leaving the other attributes alone."""
    import gdcm

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.dcm")
        save(ds, path)
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
        change.SetInput(reader.GetImage())
        if not change.Change():
            raise RuntimeError(f"GDCM cannot encode {syntax}")
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        writer.Write()
        ds["PixelData"] = pydicom.dcmread(path)["PixelData"]


def save_compressed(ds: Dataset, path: Path, syntax: str) -> None:
    if syntax == uid.JPEG2000Lossless:
        photometric = ds.PhotometricInterpretation
        ds.PhotometricInterpretation = photometric.replace("YBR_FULL", "RGB")  # or pydicom converts the samples
        stream = openjpeg.encode(np.ascontiguousarray(ds.pixel_array), bits_stored=ds.BitsStored, use_mct=False)
        ds.PixelData, ds.PhotometricInterpretation = encapsulate([stream]), photometric
    elif syntax == uid.RLELossless:
        ds.compress(syntax, encoding_plugin="pydicom")
    else:
        encode_with_gdcm(ds, syntax)
    save(ds, path, syntax)


def save_codestream(ds: Dataset, path: Path, stream: bytes, syntax: str, fragments: int = 1) -> None:
    ds.PixelData = encapsulate([stream], fragments_per_frame=fragments)
    save(ds, path, syntax)


def encoded(array: np.ndarray, kind: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(array).save(stream, format=kind, **options)
    return stream.getvalue()


def save_nifti(data: np.ndarray, path: Path, signs: tuple[int, int] | None) -> None:
    """`signs` are the RAS directions of the first two axes; None leaves qform and sform unset."""
    nifti = nib.Nifti1Image(data, None)
    nifti.header.set_zooms((SPACING, SPACING, 1.0)[: data.ndim])
    nifti.header.set_xyzt_units("mm", "sec")
    if signs:
        affine = np.diag([signs[0] * SPACING, signs[1] * SPACING, 1, 1])
        nifti.set_qform(affine, code=1)
        nifti.set_sform(affine, code=1)
    nib.save(nifti, path)


def write_rasters(p: np.ndarray, out: Path) -> None:
    grey = Image.fromarray(levels(p, 255, "u1"))
    grey.save(out / "png_8bit.png")
    grey.save(out / "png_upper_case.PNG")
    grey.save(out / "png_named_jpg.jpg", format="PNG")
    Image.fromarray(levels(p, 65535)).save(out / "png_16bit.png")
    Image.fromarray(levels(p, 4095)).save(out / "png_12_in_16bit.png")
    for mode in ("RGB", "RGBA", "LA"):
        grey.convert(mode).save(out / f"png_{mode.lower()}.png")

    # An optimised palette is not sorted by brightness, so its indices are not grey levels.
    palette = (np.arange(256) * 167 % 256).astype("u1")
    indexed = Image.fromarray(np.argsort(palette).astype("u1")[np.asarray(grey)])
    indexed.putpalette(np.repeat(palette, 3).tobytes())
    indexed.save(out / "png_palette.png")

    grey.save(out / "jpeg_grey.jpg", quality=95)
    grey.convert("RGB").save(out / "jpeg_rgb.jpeg", quality=95)
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: turn a quarter clockwise to display.
    grey.transpose(Image.Transpose.ROTATE_90).save(out / "jpeg_exif_rotated.jpg", quality=95, exif=exif)

    Image.fromarray(levels(p, 65535)).save(out / "tiff_16bit.tif")
    Image.fromarray(levels(p, 65535)).save(out / "tiff_16bit_lzw.tiff", compression="tiff_lzw")
    Image.fromarray(levels(p, 65535, ">u2")).save(out / "tiff_16bit_big_endian.tif")
    Image.fromarray(p.astype("f4")).save(out / "tiff_float.tif")
    # Tag 262 = 0 is WhiteIsZero. Pillow inverts 8-bit samples as it saves them, but not 16-bit ones.
    grey.save(out / "tiff_white_is_zero_8bit.tif", tiffinfo={262: 0})
    Image.fromarray(levels(1 - p, 65535)).save(out / "tiff_white_is_zero_16bit.tif", tiffinfo={262: 0})


def write_niftis(p: np.ndarray, out: Path) -> None:
    # Both converters store (column, row). ITK starts at the top row and writes an LPS affine;
    # dcm2niix starts at the bottom row and, for a radiograph, writes no affine at all.
    xy = levels(p, 4095).T
    save_nifti(xy, out / "nifti_itk_2d.nii.gz", (-1, -1))
    save_nifti(xy[..., None], out / "nifti_itk_3d.nii.gz", (-1, -1))
    save_nifti(xy[:, ::-1, None].astype("i2"), out / "nifti_dcm2niix.nii", None)
    save_nifti(xy[::-1, ::-1, None], out / "nifti_reoriented_ras.nii.gz", (1, 1))


def write_dicom_greyscales(p: np.ndarray, out: Path) -> None:
    """Files that differ in how stored values become brightness."""
    plain, negative, full = levels(p, 4095), levels(1 - p, 4095), window(0, 4095)
    ramp = np.linspace(0, 1, 4096)
    # The darkest and brightest pixels stand for raw beam and lead markers, far outside the window.
    outliers = np.select([p < 0.02, p > 0.98], [0, 65535], plain + 20000.0).astype("u2")
    # The darkest pixels are suppressed background, which must not count towards the range.
    padded = image(np.where(p < 0.02, 0, plain + 20000).astype("u2"), 16)
    padded.add_new("PixelPaddingValue", "US", 0)
    # Bits above High Bit carry no picture and may hold anything (PS3.5 8.1.1).
    high_bits = image(plain, **full)
    high_bits.PixelData = (plain | (np.indices(p.shape)[0] // 16 % 2 << 15)).astype("<u2").tobytes()
    logit = np.log(p.clip(0.002, 0.998) / (1 - p.clip(0.002, 0.998)))
    voi_only = image(levels(np.cbrt(p), 4095), sop_class=DX, VOILUTSequence=lut(ramp**3))
    del voi_only.WindowCenter, voi_only.WindowWidth

    files = {
        "mono2_8bit": image(levels(p, 255, "u1"), 8),
        "mono2_12bit": image(plain, sop_class=DX),
        "mono2_16bit": image(levels(p, 65535), 16, PixelSpacing=[SPACING, SPACING]),
        "mono1": image(negative, mono=1, **full),
        # INVERSE restates MONOCHROME1: the picture is inverted once, not twice.
        "mono1_shape_inverse": image(negative, mono=1, sop_class=DX),
        # The window applies to the stored polarity; the inversion comes last.
        "mono1_window": image(negative + 1000, 15, mono=1, **window(1000, 5095)),
        "mono1_rescale": image(negative, mono=1, **rescale(0.5, 200), **window(200, 2247.5)),
        "mono1_signed": image(negative.astype("i2") - 2048, mono=1, **window(-2048, 2047)),
        "mono1_voi_lut": image(levels(np.cbrt(1 - p), 4095) + 500, 14, mono=1, VOILUTSequence=lut(ramp**3, 500)),
        "signed": image(plain.astype("i2") - 2048, **window(-2048, 2047)),
        "rescale": image(plain, **rescale(2, -1000), **window(-1000, 7190)),
        "rescale_negative_slope": image(negative, **rescale(-1, 4095), **full),
        "modality_lut": image(
            levels(np.cbrt(p), 4095), ModalityLUTSequence=lut(ramp**3, ModalityLUTType="US"), **window(0, 65535)
        ),
        "window_outliers": image(outliers, 16, **window(20000, 24095)),
        "window_multi_valued": image(plain, sop_class=DX, WindowCenter=[2048, 3000], WindowWidth=[4096, 500]),
        "window_sigmoid": image(
            np.rint(2048 + 250 * logit).astype("u2"), WindowCenter=2048, WindowWidth=1000, VOILUTFunction="SIGMOID"
        ),
        "voi_lut": voi_only,
        "voi_lut_after_rescale": image(levels(np.cbrt(p), 4095), **rescale(1, 100), VOILUTSequence=lut(ramp**3, 100)),
        "pixel_padding": padded,
        "unused_high_bits": high_bits,
        "rgb_secondary_capture": image(np.dstack([levels(p, 255, "u1")] * 3), 8, sop_class=SC),
        # Twice the rows at half the row spacing.
        "non_square_pixels": image(plain.repeat(2, axis=0), sop_class=DX, ImagerPixelSpacing=[SPACING / 2, SPACING]),
        "non_square_aspect_ratio": image(plain.repeat(2, axis=0), sop_class=SC, PixelAspectRatio=[1, 2]),
    }
    for name, ds in files.items():
        save(ds, out / f"dcm_{name}.dcm")


def write_dicom_encodings(p: np.ndarray, out: Path) -> None:
    """Files that differ in transfer syntax or name."""

    def plain() -> Dataset:
        return image(levels(p, 4095), sop_class=DX)

    for name in ("dcm_no_extension", "dcm_upper_case.DCM", "dcm_uid_name_1.2.840.113.42"):
        save(plain(), out / name)
    save(plain(), out / "dcm_implicit_vr.dcm", uid.ImplicitVRLittleEndian)
    save(plain(), out / "dcm_deflated.dcm", uid.DeflatedExplicitVRLittleEndian)
    big = plain()
    big.PixelData = levels(p, 4095, ">u2").tobytes()
    save(big, out / "dcm_big_endian.dcm", uid.ExplicitVRBigEndian)

    # A bare data set, as older archives keep it: no preamble and no file meta information.
    bare = Dataset(pydicom.dcmread(out / "dcm_implicit_vr.dcm"))
    write_encoded(bare, out / "dcm_no_preamble.dcm", uid.ImplicitVRLittleEndian, part_10=False)

    syntaxes = {
        "rle": uid.RLELossless,
        "jpeg2000": uid.JPEG2000Lossless,
        "jpeg_ls": uid.JPEGLSLossless,
        "jpeg_lossless": uid.JPEGLosslessSV1,
    }
    for name, syntax in syntaxes.items():
        save_compressed(plain(), out / f"dcm_{name}.dcm", syntax)

    stream = io.BytesIO()
    Image.fromarray(levels(p, 255, "u1")).save(stream, format="JPEG", quality=95)
    lossy = image(levels(p, 255, "u1"), 8, LossyImageCompression="01", LossyImageCompressionMethod="ISO_10918_1")
    lossy.PixelData = encapsulate([stream.getvalue()])
    save(lossy, out / "dcm_jpeg_baseline.dcm", uid.JPEGBaseline8Bit)


def write_bad(p: np.ndarray, same: Path, out: Path) -> None:
    for suffix in ("dcm", "png"):
        (out / f"empty.{suffix}").write_bytes(b"")
    (out / "text.dcm").write_text("patient,date,label\n" + "P001,2020-01-02,1\n" * 20)
    for name in ("dcm_mono2_12bit.dcm", "dcm_jpeg2000.dcm", "dcm_jpeg_lossless.dcm", "png_8bit.png",
                 "jpeg_grey.jpg", "tiff_16bit.tif", "nifti_dcm2niix.nii"):  # fmt: skip
        if (same / name).exists():
            data = (same / name).read_bytes()
            (out / f"truncated_{name}").write_bytes(data[: len(data) * 2 // 3])

    report = instance(uid.BasicTextSRStorage, "SR")
    report.update({"ValueType": "CONTAINER", "ContinuityOfContent": "SEPARATE", "CompletionFlag": "COMPLETE"})
    report.update({"VerificationFlag": "UNVERIFIED", "ContentDate": "20200102", "ContentTime": "120000"})
    report.ConceptNameCodeSequence = [item(CodeValue="11528-7", CodingSchemeDesignator="LN", CodeMeaning="Report")]
    report.ReferencedPerformedProcedureStepSequence, report.PerformedProcedureCodeSequence = [], []
    save(report, out / "structured_report.dcm")

    # Three frames, so that a reader guessing from the shape could take them for colour channels.
    frames = levels(np.stack([p, p[::-1], 1 - p]), 255, "u1")
    cine = image(frames, 8, sop_class=uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage, **rescale(1, 0))
    cine.update({"FrameIncrementPointer": 0x00181063, "FrameTime": 100})
    cine.update({"BurnedInAnnotation": "NO", "PresentationLUTShape": "IDENTITY"})
    save(cine, out / "multi_frame.dcm")
    first, *others = map(Image.fromarray, frames)
    first.save(out / "multi_page.tif", save_all=True, append_images=others)
    save_nifti(frames.T, out / "volume.nii.gz", (-1, -1))

    save(image(np.full(p.shape, 2000, "u2")), out / "constant.dcm")
    Image.new("L", p.shape[::-1]).save(out / "constant.png")
    holes = p.astype("f4")
    holes[::50, ::50] = np.nan
    save_nifti(holes.T, out / "nan_pixels.nii.gz", (-1, -1))
    Image.fromarray(holes).save(out / "nan_pixels.tif")
    # LL is the standard's term; LATERAL is a common vendor spelling.
    for view in ("LL", "LATERAL"):
        ds = image(levels(p, 4095), ViewPosition=view, PatientOrientation=["P", "F"])
        save(ds, out / f"view_{view.lower()}.dcm")


def write_ambiguous(p: np.ndarray, out: Path) -> None:
    # The standard ties INVERSE to MONOCHROME1, so this header contradicts itself.
    save(image(levels(1 - p, 4095), sop_class=DX, PresentationLUTShape="INVERSE"), out / "dcm_mono2_shape_inverse.dcm")
    # Stored mirrored, and labelled so; viewers differ on whether they flip it back.
    save(image(levels(p[:, ::-1], 4095), PatientOrientation=["R", "F"]), out / "dcm_mirrored.dcm")
    # dcm2niix keeps MONOCHROME1 values as they are and does not record the polarity.
    save_nifti(levels(1 - p, 4095, "i2").T[:, ::-1, None], out / "nifti_dcm2niix_mono1.nii", None)
    # A (row, column) array saved by hand under an identity affine.
    nib.save(nib.Nifti1Image(levels(p, 4095), np.eye(4)), out / "nifti_rows_first.nii.gz")


def picture(rows: int = 150, columns: int = 122) -> np.ndarray:
    """Two unequal dark lobes and a bright marker on a ramp, in 256 levels. No flip or turn leaves it alike."""
    y, x = np.mgrid[0 : 1 : rows * 1j, 0 : 1 : columns * 1j]
    values = 0.5 * y + 0.2 * x + 0.04 * np.sin(40 * y)
    for cy, cx, size, height in ((0.45, 0.3, 0.2, -0.7), (0.35, 0.72, 0.12, -0.4), (0.1, 0.85, 0.05, 0.7)):
        values += height * np.exp(-((y - cy) ** 2 + (x - cx) ** 2) / size**2)
    return np.rint((values - values.min()) / np.ptp(values) * 255) / 255


def write_variants(p: np.ndarray, out: Path) -> None:
    same, bad, ambiguous = folders = [out / name for name in ("same", "bad", "ambiguous")]
    for folder in folders:
        folder.mkdir(parents=True)
    for write in (write_rasters, write_niftis, write_dicom_greyscales, write_dicom_encodings):
        write(p, same)
    write_bad(p, same, bad)
    write_ambiguous(p, ambiguous)
