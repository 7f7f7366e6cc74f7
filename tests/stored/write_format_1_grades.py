"""Wrote the folder ``format_1_grades``, from the phantom. It is the record of how, and is never run again.

Run with the package of commit 305d784, in the environment of ``make label``:

    python tests/stored/write_format_1_grades.py FOLDER
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "apps")]

from label.serving import serve_command, started  # noqa: E402
from radiograph_variants import image, levels, save  # noqa: E402

from monai_temporal.data.phantom import draw_knee  # noqa: E402


def main(folder):
    """Grades of both knees, of a DICOM file and of a film that is then taken away, a correction, and two label maps."""
    (folder / "export").mkdir(parents=True)
    pictures = {"both.png": draw_knee(9, framing="bilateral", size=96), "away.png": draw_knee(1, size=96)}
    for name, knee in pictures.items():
        Image.fromarray(np.rint(255 * knee.pixels).astype(np.uint8)).save(folder / name)
    save(image(levels(draw_knee(2, size=96).pixels, 4095), BodyPartExamined="KNEE"), folder / "export" / "IM0001")
    command = serve_command(TESTS / "stored" / "format_1" / "knee_bundle", folder)
    with tempfile.TemporaryDirectory() as logs, started(command, Path(logs, "server.log")) as server:
        server.save("both.png", {"R": 0, "L": 0}).raise_for_status()
        server.save("both.png", {"R": 2, "L": 3}).raise_for_status()
        server.save("away.png", 4).raise_for_status()
        server.save("export/IM0001", 1).raise_for_status()
        heat = server.ok("POST", "/infer/heatmap", image="export/IM0001", output="image").content
        for tag in ("final", "original"):
            server.ok("PUT", "/datastore/label", image="export/IM0001", tag=tag, files={"label": ("a.nii.gz", heat)})
    shutil.rmtree(folder / ".monai_temporal" / "app")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
