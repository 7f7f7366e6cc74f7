"""Read radiographs as hospitals store them: DICOM, NIfTI and ordinary pictures. Needs neither MONAI nor torch."""

from monai_temporal.data.readers.body_parts import body_part_doubt
from monai_temporal.data.readers.dicom_header import Header, read_header, read_headers
from monai_temporal.data.readers.folder import scan_folder
from monai_temporal.data.readers.guard import MAX_PIXELS
from monai_temporal.data.readers.mask import read_mask
from monai_temporal.data.readers.options import ReadOptions
from monai_temporal.data.readers.radiograph import Radiograph, read_radiograph
from monai_temporal.data.readers.views import refused_view

__all__ = [
    "MAX_PIXELS",
    "Header",
    "Radiograph",
    "ReadOptions",
    "body_part_doubt",
    "read_header",
    "read_headers",
    "read_mask",
    "read_radiograph",
    "refused_view",
    "scan_folder",
]
