"""NIfTI files that hold one slice."""

from __future__ import annotations

import gzip
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from monai_temporal.data.readers.formats import GZIP, nifti_version
from monai_temporal.data.readers.guard import DAMAGED, Refusal, check_size, check_values
from monai_temporal.data.readers.options import ReadOptions
from monai_temporal.data.readers.picture import Picture, Turn, brightness, luma

MAX_HEADER_BYTES = 64 << 20
_LAYOUTS = {
    "rows_first": Turn(),
    "columns_first": Turn(transpose=True),
    "dcm2niix": Turn(transpose=True, upside_down=True),
}
_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}  # By the code of the spatial unit.
_SETTLE = "set --reader#nifti_layout to rows_first, columns_first or dcm2niix"


def read_nifti(file: BinaryIO, options: ReadOptions) -> Picture:
    """The picture as brightness in [0, 1].

    Args:
        file: the open file, at its start.
        options: the choices that settle what the header leaves open.
    """
    picture = decode_nifti(file, options)
    check_values(picture.values)
    return replace(picture, values=brightness(picture.values, invert=options.inverts(header_says=False)))


def decode_nifti(file: BinaryIO, options: ReadOptions) -> Picture:
    """The scaled values. Extensions are skipped, and no more is inflated than the header declares.

    Args:
        file: the open file, at its start.
        options: the choices that settle what the header leaves open.
    """
    zipped = file.read(2) == GZIP
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file) if zipped else file
    header = _read_header(stream)
    axes = _picture_axes(header.get_data_shape())
    rows = int(header.get_data_shape()[axes[0]])
    columns = int(header.get_data_shape()[axes[1]])
    check_size(rows, columns)
    turn = _turn(header, axes) if options.nifti_layout == "header" else _LAYOUTS[options.nifti_layout]
    values = _read_values(stream, header, rows * columns).reshape((rows, columns), order="F")
    height = float(header["pixdim"][axes[0] + 1])
    width = float(header["pixdim"][axes[1] + 1])
    if not (0 < height < np.inf and 0 < width < np.inf) or height == width == 1:  # 1 is what writers put for "unknown".
        return Picture(values, (rows, columns), turn=turn)
    spacing = width * _MILLIMETRES.get(_unit(header), 1.0)
    return Picture(values, (rows, columns), aspect=height / width, spacing=spacing, turn=turn)


def _read_header(stream: Any) -> Any:
    import nibabel

    head = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    kind = nibabel.Nifti1Header if nifti_version(head) == 1 else nibabel.Nifti2Header
    return kind(head[: kind.sizeof_hdr])


def _picture_axes(shape: tuple[int, ...]) -> list[int]:
    axes = [axis for axis, length in enumerate(shape) if length != 1]
    if len(axes) != 2 or axes[1] > 2:
        raise Refusal(f"it holds a volume or series of {' x '.join(map(str, shape))} values, not one radiograph")
    return axes


def _read_values(stream: Any, header: Any, count: int) -> np.ndarray:
    dtype = header.get_data_dtype()
    if not dtype.names and (dtype.kind not in "iuf" or dtype.itemsize > 8):
        raise Refusal("its values are neither grey levels nor colours")
    if header.get_data_offset() > MAX_HEADER_BYTES:
        raise Refusal(f"its header is over the limit of {MAX_HEADER_BYTES >> 20} MB")
    stream.seek(max(header.get_data_offset(), header.single_vox_offset))
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise Refusal(DAMAGED)
    stream.read(1)  # gzip tests its checksum on reaching the end.
    values = np.frombuffer(data, dtype)
    if dtype.names:
        return luma(structured_to_unstructured(values))
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return values
    return values * np.float32(slope) + np.float32(intercept)


def _unit(header: Any) -> int:
    return int(header["xyzt_units"]) & 7


def _turn(header: Any, axes: list[int]) -> Turn:
    """Columns run to the patient's left. Rows run to the feet or, as ITK writes a flat picture, to the back."""
    from nibabel.orientations import io_orientation

    if not header["sform_code"] and not header["qform_code"]:
        if _unit(header):  # dcm2niix states units, and an array saved by hand doesn't.
            return _LAYOUTS["dcm2niix"]
        raise Refusal(f"it has no affine, so nothing says which way is up: {_SETTLE}")
    affine = header.get_best_affine()
    if _is_placeholder(header, affine):
        raise Refusal(f"its affine is a placeholder, so nothing says which way is up: {_SETTLE}")
    orientation = io_orientation(affine[:, [*axes, 3]])
    patient_axes = orientation[:, 0]  # 0 runs from left to right
    signs = orientation[:, 1]
    if 0 not in patient_axes or np.isnan(patient_axes).any():
        raise Refusal(f"its affine describes no frontal plane; if it is a frontal film, {_SETTLE}")
    transpose = bool(patient_axes[0] == 0)
    across = signs[0] if transpose else signs[1]
    down = signs[1] if transpose else signs[0]
    return Turn(transpose=transpose, upside_down=bool(down > 0), mirrored=bool(across > 0))


def _is_placeholder(header: Any, affine: np.ndarray) -> bool:
    """``np.eye(4)``, or that with a spacing and no claim to be the scanner's coordinates."""
    diagonal = np.diag(affine)
    plain = np.array_equal(affine, np.diag(diagonal)) and bool((diagonal > 0).all())
    return plain and (header["qform_code"] != 1 or bool((diagonal == 1).all()))
