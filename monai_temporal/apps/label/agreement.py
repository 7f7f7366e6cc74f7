"""How well each two readers agree."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics import cohen_kappa_score

from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.scales import Scale


def agreement(room: ReadingRoom) -> list[dict[str, Any]]:
    """A row for each two readers who have graded the same chests or knees. The manifest counts as one.

    Args:
        room: has each reader's own grades. Settlements and what can't be graded play no part, and the copies of a
            file count once.

    Returns:
        The two `readers`, the `count` of grades that they share, the share of them that are the `same`, and further
        `figures` by name: Cohen's kappa for classes, with quadratic weights if they are ordered, and for values the
        mean absolute difference and Pearson's r. A figure is None where it isn't defined.
    """
    scale = room.scale
    pairs: dict[tuple[str, str], dict[Any, Any]] = defaultdict(dict)
    verdicts = room.verdicts()
    for film in room.archive.studies.films.values():
        content = room.archive.known_digest(film)
        for side, verdict in verdicts.get(film.id, {}).items():
            readings = list(verdict.readings)
            if verdict.listed and not verdict.is_from_export:
                readings.append(verdict.listed)
            numbers = {one.reader: scale.number(one.grade) for one in readings if one.grade is not None}
            known = [reader for reader, number in numbers.items() if number is not None]
            for first, second in combinations(known, 2):
                pairs[first, second][content, side] = (numbers[first], numbers[second])
    shared = {readers: np.array(list(by_film.values())) for readers, by_film in pairs.items()}
    return [{"readers": list(readers)} | _figures(shared[readers], scale) for readers in sorted(shared)]


def _figures(pairs: np.ndarray, scale: Scale) -> dict[str, Any]:
    first, second = pairs.T
    figures: dict[str, float | None] = {}
    if scale.classes:
        weights = "quadratic" if scale.task.kind == "ordinal" else None
        name = "Quadratic kappa" if weights else "Kappa"
        figures[name] = None
        if np.ptp(pairs):
            figures[name] = float(cohen_kappa_score(first, second, labels=range(len(scale.classes)), weights=weights))
    else:
        figures["Mean difference"] = float(np.abs(first - second).mean())
        figures["Correlation"] = float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else None
    return {"count": len(pairs), "same": float((first == second).mean()), "figures": figures}
