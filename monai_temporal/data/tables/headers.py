"""Which row holds the column names, and which of the manifest's names each stands for."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.utils.errors import InputError

TIME_COLUMNS = ("date", "day", "month", "visit")
FIXED_COLUMNS = ("image", "patient_id", *TIME_COLUMNS, "exclude", "side", "mask", "box", "view", "sex", "age", "split")
USUAL_TARGETS = {"ventilation": 2, "kl_grade": 5}
IGNORE = "ignore"  # In --columns, the name for a column that is to be passed over.
# The films' date in a dump of headers, best first. One is taken for `date` if the table has no time column.
_STUDY_DATES = (
    "studydate", "studydatetime", "studydatedicom", "examdate", "seriesdate", "acquisitiondate", "acquisitiondatetime",
    "contentdate",
)  # fmt: skip
# Offered in a message and never assumed: `id` can as well number the images.
_OTHER_WORDS = {
    "image": ("filename", "file", "path", "filepath", "img"),
    "patient_id": ("patient", "subject", "subjectid", "mrn", "pid", "id"),
}


class HeaderScore(NamedTuple):
    known: int
    filled: int


def key(name: str) -> str:
    """A name without its case, spaces and punctuation: `Patient ID` and `PatientID` are `patient_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def known_names(targets: Iterable[str]) -> list[str]:
    events = (target + suffix for target in (*targets, *USUAL_TARGETS) for suffix in ("", "_day", "_date"))
    return list(dict.fromkeys([*FIXED_COLUMNS, *events]))


def find_header(rows: Sequence[Sequence[str]], names: Collection[str]) -> tuple[HeaderScore, int]:
    """The score and the place of the first row that is most like a header with `names` in it."""
    wanted = {key(name) for name in names}
    common = {key(name) for name in FIXED_COLUMNS if name != "image"}

    def score(row: Sequence[str]) -> HeaderScore:
        keys = [key(cell) for cell in row if cell and not cell.isspace()]
        known = wanted.intersection(keys)
        by_chance = len(known) == 1 and known <= common  # as in the title row "Date, 2024-01-31"
        return HeaderScore(0 if by_chance else len(known), len(keys))

    scores = [score(row) for row in rows] or [score([])]
    return max(scores), scores.index(max(scores))


def parse_pairs(columns: Mapping[str, str] | str | None) -> list[tuple[str, str]]:
    """The pairs of names in the `--columns` option."""
    if isinstance(columns, Mapping):
        pairs = [[str(left), str(right)] for left, right in columns.items()]
    else:
        pairs = [part.split("=" if "=" in part else ":") for part in str(columns or "").split(",") if part.strip()]
    if not all(len(pair) == 2 and pair[0].strip() and pair[1].strip() for pair in pairs):
        raise InputError(f"--columns: expected pairs such as 'File=image,MRN=patient_id', got {quoted(columns)}")
    return [(left.strip(), right.strip()) for left, right in pairs]


def rename(
    headers: Sequence[str],
    *,
    known: Collection[str],
    pairs: Sequence[tuple[str, str]],
    optional: Collection[str],
    problems: Problems,
) -> list[str]:
    """The headers with the manifest's names in place of the user's. A pair for an `optional` name may be unused.

    A column that is paired with `IGNORE` gets an empty name.
    """
    ours = {key(name): name for name in reversed(list(known))}
    present = {key(header) for header in headers}
    ignoring = [pair for pair in pairs if IGNORE in map(key, pair)]
    if IGNORE in present:  # Then "ignore=exclude" renames the table's own column.
        ignoring = [pair for pair in ignoring if ours.keys().isdisjoint(map(key, pair))]
    mapped = {key(name): "" for pair in ignoring for name in pair}
    for theirs, name in _oriented([pair for pair in pairs if pair not in ignoring], present, ours, problems):
        if key(theirs) in present:
            mapped[key(theirs)] = ours.get(key(name), name)
        elif (key(name) not in present and name not in optional) or _nearest(theirs, set(headers) - {name}, 0.8):
            problems.add(f"--columns names {quoted(theirs)}, but there is no such column. {_offer(theirs, headers)}")
    if {key(mapped.get(name, name)) for name in present}.isdisjoint(TIME_COLUMNS):
        study_dates = [name for name in _STUDY_DATES if name in present and name not in mapped]
        mapped |= dict.fromkeys(study_dates[:1], "date")
    taken = {key(name) for name in mapped.values()}
    return [
        mapped.get(key(header), f"{header} (original)" if key(header) in taken else ours.get(key(header), header))
        for header in headers
    ]


def missing_column(name: str, headers: Sequence[str]) -> str:
    fix = f"Rename yours, or pass --columns 'YOURS={name}'."
    return f"there is no column {quoted(name)}. {_offer(name, headers)} {fix}"


def _oriented(
    pairs: Sequence[tuple[str, str]], present: Collection[str], ours: Collection[str], problems: Problems
) -> list[tuple[str, str]]:
    """Each pair as (the user's name, the manifest's). One that fits both ways follows the other pairs."""

    def fit(theirs: str, name: str) -> tuple[bool, bool]:
        return key(name) in ours, key(theirs) in present

    leanings = [(fit(a, b) > fit(b, a)) - (fit(a, b) < fit(b, a)) for a, b in pairs]
    usual = set(leanings) - {0}
    oriented = []
    for (a, b), leaning in zip(pairs, leanings, strict=True):
        if not leaning and len(usual) != 1 and key(a) != key(b) and key(a) in present:
            problems.add(f"--columns {a}={b} can be read either way, as the table has both. Rename one in the table.")
        else:
            oriented.append((a, b) if (leaning or max(usual, default=1)) > 0 else (b, a))
    return oriented


def _nearest(name: str, headers: Iterable[str], cutoff: float) -> str | None:
    keys = {key(header): header for header in headers}
    close = difflib.get_close_matches(key(name), keys, n=1, cutoff=cutoff)
    close += [word for word in _OTHER_WORDS.get(name, ()) if word in keys]
    return keys[close[0]] if close else None


def _offer(name: str, headers: Sequence[str]) -> str:
    if nearest := _nearest(name, [header for header in headers if header not in FIXED_COLUMNS], 0.6):
        return f"Did you mean {quoted(nearest)}?"
    return f"The table has {', '.join(map(quoted, headers[:30]))}{', ...' if len(headers) > 30 else ''}."
