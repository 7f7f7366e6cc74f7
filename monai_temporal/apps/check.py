"""``monai-temporal check``: show how a table or a folder is understood, before anything is trained."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from monai_temporal.apps.check_input import (
    CheckOptions,
    FolderInput,
    Inspection,
    TableInput,
    placed_rows,
    without_free_text,
)
from monai_temporal.apps.check_kinds import CHESTS, KINDS, CohortKind
from monai_temporal.apps.check_labels import label_lines
from monai_temporal.apps.check_output import MANIFEST, OUTPUTS, SHEET, require_free, write_outputs
from monai_temporal.apps.check_summary import counts, details, findings, printable, summary_line
from monai_temporal.data.readers import ReadOptions, refused_view
from monai_temporal.data.readers.formats import HEAD_BYTES, sniff
from monai_temporal.data.tables import Manifest, is_table, read_manifest, values
from monai_temporal.data.tables.assembly import has_columns
from monai_temporal.data.tables.problems import quoted
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.importing import import_monai_for_good

Source = TableInput | FolderInput
_SAMPLE = 24
"""The films from which the anatomy is recognised."""


def check(options: CheckOptions, output_dir: Path) -> str:
    """Write ``manifest.csv``, ``findings.csv`` and ``contact_sheet.png``, and return the summary.

    Args:
        options: what to check, and how.
        output_dir: takes the files.
    """
    source = _open(options, output_dir)
    from_folder = isinstance(source, FolderInput)
    seen = _recognise(source, options)
    kind, evidence = _choose_kind(source, seen, options)
    target = options.target_for(kind)
    manifest, dropped = without_free_text(source.manifest(kind), target)
    inspection = _inspect(manifest, source, kind, options)
    rows = inspection.rows
    unusable = inspection.unusable
    if rows.empty:
        causes = details(findings(unusable.iloc[:0], unusable), decoded=False)
        lines = [f"none of the images in {options.source} can be used.", *causes, *inspection.notes]
        raise InputError(printable("\n".join(lines)))

    table = manifest.understood
    unwanted = [] if kind.sided else ["side"]
    if from_folder:
        rows, unusable = _without_strays(rows, unusable, manifest)
        table = _folder_table(table, rows)
        unwanted.append("row")
    found = findings(rows, unusable)
    require_free(output_dir, options.source)  # reading the films can take long enough for an edit
    write_outputs(output_dir, table, found.drop(columns=unwanted), inspection.sheet)

    notes = [*_anatomy_notes(kind, seen, options), *inspection.notes, *manifest.unmatched]
    notes += _cohort_notes(rows, table, dropped)
    if from_folder:
        notes += _refusal(output_dir / MANIFEST)
    lines = [summary_line("Anatomy", f"{kind.anatomy} ({evidence})")]
    lines += counts(rows, kind)
    lines += label_lines(rows, manifest.question, target, sided=kind.sided)
    lines += details(found, decoded=not options.table_only)
    if notes:
        lines += ["", *notes]
    lines.append("")
    lines += [f"Wrote {output_dir / name}" for name in OUTPUTS if (output_dir / name).exists()]
    return printable("\n".join(lines))


def _open(options: CheckOptions, output_dir: Path) -> Source:
    ReadOptions(**options.reader)  # refuses a wrong value
    if not options.source.exists():
        raise InputError(f"{options.source}: no such file or folder")
    require_free(output_dir, options.source)
    if _is_table(options.source) or has_columns(options.source, options):
        return TableInput(options)
    return FolderInput(options, skip=output_dir / SHEET)


def _is_table(path: Path) -> bool:
    """A file that is no known kind of picture is taken for a table too."""
    if is_table(path):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not sniff(file.read(HEAD_BYTES))


def _recognise(source: Source, options: CheckOptions) -> CohortKind | None:
    if options.table_only:
        return None
    import_monai_for_good()
    from monai_temporal.apps.check_films import recognise

    return recognise(source.sample(_SAMPLE), options.reader)


def _choose_kind(source: Source, seen: CohortKind | None, options: CheckOptions) -> tuple[CohortKind, str]:
    """The kind of cohort, and how it is known."""
    if options.anatomy:
        return KINDS[options.anatomy], "as given"
    if seen:
        return seen, "from the films"
    if source.hint:
        return source.hint, "from the columns"
    return CHESTS, "assumed"


def _inspect(manifest: Manifest, source: Source, kind: CohortKind, options: CheckOptions) -> Inspection:
    if options.table_only:
        return _undecoded(manifest, source, kind)
    from monai_temporal.apps.check_films import inspect  # loads MONAI

    return inspect(manifest, kind, options, from_folder=isinstance(source, FolderInput))


def _undecoded(manifest: Manifest, source: Source, kind: CohortKind) -> Inspection:
    rows = placed_rows(manifest)
    reason = source.refusals if isinstance(source, FolderInput) else values.each(rows["view"], refused_view)
    notes = ["No film was decoded, so duplicates and unusable files were not looked for.", *manifest.notes]
    sideless = (rows["label"].notna() & (rows["side"] == "") & rows["box"].isna()).sum()
    if kind.sided and sideless:
        notes.append(
            f"{sideless:,} rows have a label and no `side`. A run sets aside those that show both {kind.labelled}."
        )
    return Inspection(rows[reason == ""], rows.assign(reason=reason)[reason != ""], notes)


def _without_strays(
    rows: pd.DataFrame, unusable: pd.DataFrame, manifest: Manifest
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Where most films have an id, set aside those that have none. An invented id could split one patient in two."""
    stray = manifest.rows["patient_id"].to_numpy()[rows["place"]] == ""
    if stray.mean() >= 0.5:
        return rows, unusable
    strays = rows[stray].drop_duplicates("place").assign(reason="it has no PatientID")
    return rows[~stray], pd.concat([unusable, strays])


def _folder_table(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The usable films in order of patient and date. Each knee of a bilateral film has a row, for its own grade."""
    table = table.iloc[rows["place"]]
    if "side" in table:
        table = table.assign(side=rows["side"].to_numpy())
    order = [name for name in ("patient_id", "date", "image", "side") if name in table]
    return table.drop_duplicates().sort_values(order)


def _anatomy_notes(kind: CohortKind, seen: CohortKind | None, options: CheckOptions) -> list[str]:
    if seen and seen != kind:
        return [f"Most of the recognised films show a {seen.anatomy}, but --anatomy is {kind.anatomy}."]
    if not (seen or options.anatomy or options.table_only):
        return [f"Few films were recognised, so they were taken as {kind.anatomy} films. --anatomy changes that."]
    return []


def _cohort_notes(rows: pd.DataFrame, table: pd.DataFrame, dropped: list[str]) -> list[str]:
    notes = []
    nameless = (table["patient_id"] == "").sum()
    if nameless:
        notes.append(f"{nameless:,} rows have no patient_id, and count as a patient each. Fill it in before training.")
    sexes = rows[rows["sex"].isin(["F", "M"])].groupby("patient_id")["sex"].nunique()
    mixed = (sexes > 1).sum()
    if mixed:
        notes.append(f"{mixed:,} ids have films of both sexes. Check that each id is one person.")
    visits = rows.groupby(["patient_id", "side"])["time"].nunique()
    if not (visits > 1).any():
        notes.append("No patient has two visits, so a run would train the snapshot model alone.")
    if rows["label"].isna().all():
        notes.append("No film has a label. Fill in the target's column, or name it with --target.")
    if dropped:
        notes.append(f"Columns that no run uses were not copied: {', '.join(map(quoted, dropped))}.")
    return notes


def _refusal(path: Path) -> list[str]:
    """Headers can hold what a manifest may not, such as one id for everybody."""
    try:
        read_manifest(path, require_patient_id=False)
    except InputError as error:
        return [f"Before a run, mend this. {error}"]
    return []
