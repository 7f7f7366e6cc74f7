"""What an id or a date means, which only the other films of a cohort can settle. For headers and tables alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

# What anonymisers and databases write for "no date".
PLACEHOLDER_DATES = frozenset(
    map(date.fromisoformat, ["0001-01-01", "1800-01-01", "1899-12-30", "1900-01-01", "1901-01-01", "9999-12-31"])
)
_NEAR = timedelta(days=180)


def placeholder_dates(dates: Iterable[date]) -> set[date]:
    """Those of a cohort's dates that stand for "no date": the usual placeholders, and any other before 1901.

    De-identification can shift a whole cohort to such a day, so one that has another date near it is real.

    >>> placeholder_dates([date(1900, 1, 1), date(1901, 1, 1), date(1901, 1, 4)])
    {datetime.date(1900, 1, 1)}
    """
    distinct = set(dates)
    others = distinct - PLACEHOLDER_DATES
    doubtful = {day for day in distinct if day not in others or (day.year < 1901 and len(distinct) > 1)}
    return {day for day in doubtful if not any(other != day and abs(other - day) <= _NEAR for other in others)}


def distinct_ids(ids: Sequence[str], issuers: Sequence[str]) -> list[str]:
    """The patients' ids, each followed by its Issuer of Patient ID if several issuers gave out that id.

    >>> distinct_ids(["1", "1", "2", "2"], ["NORTH", "SOUTH", "NORTH", ""])
    ['1 (NORTH)', '1 (SOUTH)', '2', '2']
    """
    films = [(patient, issuer.upper()) for patient, issuer in zip(ids, issuers, strict=True)]
    issuers_of = defaultdict(set)
    for patient, issuer in films:
        if patient and issuer:
            issuers_of[patient].add(issuer)
    return [
        f"{patient} ({issuer})" if issuer and len(issuers_of[patient]) > 1 else patient for patient, issuer in films
    ]
