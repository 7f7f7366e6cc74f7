"""What the stages of one run share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from monai_temporal.data.cache import FilmCache
from monai_temporal.data.cohort import Cohort
from monai_temporal.data.folds import Fold, Plan, make_plan
from monai_temporal.utils.files import digest
from monai_temporal.workflows.settings import Method, RunOptions
from monai_temporal.workflows.stages import Stages

T = TypeVar("T")
_REMEMBERED = 8


@dataclass(frozen=True, eq=False)
class Run:
    options: RunOptions
    method: Method
    cohort: Cohort
    cache: FilmCache
    stages: Stages
    device: torch.device
    seed: int
    """Draws the folds and trains stages two and three. An ablation varies it, and pretrains with the options' seed."""
    memory: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        options, rows = self.options, self.cohort.rows.assign(label=self.cohort.scored_labels)
        return make_plan(
            rows, classes=options.classes, target=options.target, folds=options.folds, seed=self.seed,
            inner=self.method.recalibration.inner_folds, score=options.score,
        )  # fmt: skip

    def using(self, method: Method) -> Run:
        return replace(self, method=method)

    def films(self, rows: np.ndarray) -> str:
        """A key for these rows' prepared pixels."""
        return digest(self.cohort.rows["film"].iloc[rows].tolist())

    def rows_of(self, patients: frozenset[str]) -> pd.DataFrame:
        return self.cohort.rows[self.cohort.of(patients)]

    def scored_rows(self, patients: frozenset[str]) -> np.ndarray:
        return np.flatnonzero(self.cohort.of(patients) & self.cohort.scored_labels.notna())

    def patients(self, rows: np.ndarray) -> np.ndarray:
        return self.cohort.rows["patient"].to_numpy(str)[rows]

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """The rows' classes, and -1 for a row that can't be scored."""
        return self.cohort.scored_labels.iloc[rows].fillna(-1).to_numpy(int, copy=True)

    def title(self, stage: str, fold: Fold) -> str:
        return stage if len(self.plan.folds) == 1 else f"fold {fold.name}: {stage}"

    def remember(self, kind: str, key: Any, compute: Callable[[], T]) -> T:
        """Keep the last few results of each kind in memory, for other folds and arms."""
        kept, name = self.memory.setdefault(kind, {}), digest(key)
        kept[name] = kept.pop(name) if name in kept else compute()
        if len(kept) > _REMEMBERED:
            del kept[next(iter(kept))]
        return kept[name]
