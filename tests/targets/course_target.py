"""A new kind of target, in one file outside the package."""

import numpy as np

from monai_temporal.targets import Target


class Course(Target):
    class_names = ("recovered", "stable", "worse")

    def columns(self, logits, calibration):
        table = super().columns(logits, calibration)
        return table.assign(course=np.take(self.class_names, table["prediction"]))
