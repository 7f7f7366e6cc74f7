"""The kinds of cohort that ``check`` knows: one for each shipped bundle's anatomy."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CohortKind:
    """How such a cohort's table is read and described.

    A bundle's ``Anatomy`` and ``Target`` load PyTorch and MONAI, which ``--table_only`` doesn't wait for. So the few
    facts that it needs of them are repeated here, and a test holds them equal.

    Args:
        anatomy: its name, as ``--anatomy`` takes it.
        bundle: the shipped bundle that trains on it.
        target: the column that this bundle predicts by default.
        class_words: what follows the count of each class in the summary.
        per_patient: whether a label belongs to the patient, or to each crop.
        sided: whether a crop has a side.
        labelled: what has a label, in the plural.
        regions: what marks the anatomy on a film, as a heading.

    Example:
        >>> KINDS["knee"].classes
        5
    """

    anatomy: str
    bundle: str
    target: str
    class_words: tuple[str, ...]
    per_patient: bool
    sided: bool
    labelled: str
    regions: str

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.class_words)


CHESTS = CohortKind(
    anatomy="chest",
    bundle="covid_outcome_classification",
    target="ventilation",
    class_words=("no", "yes"),
    per_patient=True,
    sided=False,
    labelled="patients",
    regions="Lung masks",
)
KNEES = CohortKind(
    anatomy="knee",
    bundle="knee_kl_classification",
    target="kl_grade",
    class_words=tuple(f"of grade {grade}" for grade in range(5)),
    per_patient=False,
    sided=True,
    labelled="knees",
    regions="Joint boxes",
)
KINDS = {kind.anatomy: kind for kind in (CHESTS, KNEES)}
