"""The choices that settle what a file's header leaves open."""

from __future__ import annotations

from dataclasses import dataclass

from monai_temporal.utils.errors import InputError, suggestion

CHOICES = {
    "polarity": ("header", "bone_high", "bone_low"),
    "orientation": ("header", "stored"),
    "nifti_layout": ("header", "rows_first", "columns_first", "dcm2niix"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """On the command line each of these is ``--reader#NAME VALUE``.

    Args:
        polarity: ``bone_high`` or ``bone_low`` says which values are bone, whatever the header says.
        orientation: ``stored`` ignores a DICOM file's Patient Orientation, for devices that fill it in wrongly.
        nifti_layout: how a NIfTI array holds the picture, whatever its affine says. ``rows_first`` is (row, column)
            and ``columns_first`` is (column, row), both from the top left. ``dcm2niix`` is (column, row) from the
            bottom left.

    Example:
        >>> ReadOptions(polarity="bone_low").inverts(header_says=False)
        True
    """

    polarity: str = "header"
    orientation: str = "header"
    nifti_layout: str = "header"

    def __post_init__(self) -> None:
        for name, valid in CHOICES.items():
            value = getattr(self, name)
            if value not in valid:
                raise InputError(f"--reader#{name} can't be {value!r}. {suggestion(str(value), valid)}")

    def inverts(self, *, header_says: bool) -> bool:
        """Whether low values are to be shown white.

        Args:
            header_says: whether the file's header asks for that.
        """
        return header_says if self.polarity == "header" else self.polarity == "bone_low"


DEFAULT_OPTIONS = ReadOptions()
