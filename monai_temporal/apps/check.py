"""``monai-temporal check``: show how a table or a folder is understood, before anything is trained."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
from PIL import Image

from monai_temporal.apps.check_input import Anatomy, CheckOptions, FolderInput, TableInput, without_free_text
from monai_temporal.apps.check_summary import counts, details, findings, printable
from monai_temporal.data.readers import ReadOptions, refused_view
from monai_temporal.data.readers.formats import HEAD_BYTES, sniff
from monai_temporal.data.tables import Manifest, is_table, read_manifest, values, write_table
from monai_temporal.data.tables.problems import quoted
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import atomic_path, file_digest, read_json, write_json

MANIFEST, FINDINGS, SHEET = OUTPUTS = "manifest.csv", "findings.csv", "contact_sheet.png"
_RECORD = ".check.json"
_VOTERS = 24


def check(options: CheckOptions, output_dir: Path) -> str:
    """Write `OUTPUTS` into `output_dir`, and return the summary."""
    ReadOptions(**options.reader)
    if not options.source.exists():
        raise InputError(f"{options.source}: no such file or folder")
    _require_free(output_dir, options.source)
    source = TableInput(options) if _is_table(options.source) else FolderInput(options, skip=output_dir / SHEET)
    from_folder, sheet = isinstance(source, FolderInput), None
    seen = None if options.table_only else _recognise(source, options)
    anatomy = options.anatomy or seen or source.hint or "chest"
    manifest, dropped = without_free_text(source.manifest(anatomy), options.target_for(anatomy))
    if options.table_only:
        rows, unusable, notes = _undecoded(manifest, source, anatomy)
    else:
        from monai_temporal.apps.check_films import inspect

        result = inspect(manifest, anatomy, options, from_folder=from_folder)
        rows, unusable, notes, sheet = result.rows, result.unusable, result.notes, result.sheet
    if rows.empty:
        causes = details(findings(unusable.iloc[:0], unusable), decoded=False)
        raise InputError(
            printable("\n".join([f"none of the images in {options.source} can be used.", *causes, *notes]))
        )

    table = manifest.understood
    if from_folder:
        rows, unusable = _without_strays(rows, unusable, manifest)
        table = _folder_table(table, rows)
    found = findings(rows, unusable)
    _require_free(output_dir, options.source)  # reading the films can take long enough for an edit
    _write(output_dir, table, found.drop(columns=["row"] * from_folder + ["side"] * (anatomy == "chest")), sheet)

    notes = [*_anatomy_notes(anatomy, seen, options), *notes, *_cohort_notes(rows, table, dropped)]
    if from_folder:
        notes += _refusal(output_dir / MANIFEST)
    how = (
        "as given"
        if options.anatomy
        else "from the films"
        if seen
        else "from the columns"
        if source.hint
        else "assumed"
    )
    lines = [f"{'Anatomy':<15}{anatomy} ({how})", *counts(rows, anatomy, options.target_for(anatomy))]
    lines += [*details(found, decoded=not options.table_only), "", *notes, *[""] * bool(notes)]
    lines += [f"Wrote {output_dir / name}" for name in OUTPUTS if (output_dir / name).exists()]
    return printable("\n".join(lines))


def _is_table(path: Path) -> bool:
    if is_table(path) or not path.is_file():
        return is_table(path)
    with path.open("rb") as file:
        return not sniff(file.read(HEAD_BYTES))


def _recognise(source: TableInput | FolderInput, options: CheckOptions) -> Anatomy | None:
    from monai_temporal.apps.check_films import recognise

    return recognise(source.sample(_VOTERS), options.reader)


def _undecoded(
    manifest: Manifest, source: TableInput | FolderInput, anatomy: Anatomy
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    rows = manifest.rows.rename_axis("place").reset_index()
    rows["patient_id"] = rows["patient_id"].mask(rows["patient_id"] == "", "\0" + rows["image"])
    reason = source.refusals if isinstance(source, FolderInput) else values.each(rows["view"], refused_view)
    notes = ["No film was decoded, so duplicates and unusable files were not looked for."]
    if anatomy == "knee" and (sideless := (rows["label"].notna() & (rows["side"] == "") & rows["box"].isna()).sum()):
        notes.append(f"{sideless:,} rows have a label and no `side`. A run sets aside those that show both knees.")
    return rows[reason == ""], rows.assign(reason=reason)[reason != ""], notes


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
    table = table.assign(side=rows["side"].to_numpy()) if "side" in table else table
    return table.drop_duplicates().sort_values(
        [name for name in ("patient_id", "date", "image", "side") if name in table]
    )


def _anatomy_notes(anatomy: Anatomy, seen: Anatomy | None, options: CheckOptions) -> list[str]:
    if seen and seen != anatomy:
        return [f"Most of the recognised films show a {seen}, but --anatomy is {anatomy}."]
    if not (seen or options.anatomy or options.table_only):
        return [f"Few films were recognised, so they were taken as {anatomy} films. --anatomy changes that."]
    return []


def _cohort_notes(rows: pd.DataFrame, table: pd.DataFrame, dropped: list[str]) -> list[str]:
    nameless = (table["patient_id"] == "").sum()
    mixed = rows[rows["sex"].isin(["F", "M"])].groupby("patient_id")["sex"].nunique().gt(1).sum()
    notes = {
        f"{nameless:,} rows have no patient_id, and count as a patient each. Fill it in before training.": nameless,
        f"{mixed:,} ids have films of both sexes. Check that each id is one person.": mixed,
        "No patient has two visits, so a run would train the snapshot model alone.": not (
            rows.groupby(["patient_id", "side"])["time"].nunique().gt(1).any()
        ),
        "No film has a label. Fill in the target's column, or name it with --target.": rows["label"].isna().all(),
        f"Columns that no run uses were not copied: {', '.join(map(quoted, dropped))}.": dropped,
    }
    return [note for note, applies in notes.items() if applies]


def _refusal(path: Path) -> list[str]:
    """Headers can hold what a manifest may not, such as one id for everybody."""
    try:
        read_manifest(path, require_patient_id=False)
    except InputError as error:
        return [f"Before a run, mend this. {error}"]
    return []


def _require_free(output_dir: Path, source: Path) -> None:
    """Only a file that is still as ``check`` wrote it may be replaced."""
    if output_dir.exists() and not output_dir.is_dir():
        raise InputError(f"--output_dir {output_dir} is a file, not a folder")
    written = []
    with suppress(FileNotFoundError, ValueError, TypeError):
        written = list(read_json(output_dir / _RECORD))
    for path in (output_dir / name for name in OUTPUTS if os.path.lexists(output_dir / name)):
        if path.exists() and path.samefile(source):
            raise InputError(f"{path} is the input, and would be overwritten. Choose another --output_dir.")
        if not path.is_file() or file_digest(path) not in written:
            raise InputError(
                f"{path} was edited, or not written by check, and would be overwritten. "
                "Move it, or choose another --output_dir."
            )


def _write(output_dir: Path, table: pd.DataFrame, found: pd.DataFrame, sheet: Image.Image | None) -> None:
    """Each file is recorded before it takes its place, so that a check that is killed can be run again."""
    own = [file_digest(output_dir / name) for name in OUTPUTS if (output_dir / name).exists()]
    for name, content in {MANIFEST: table, FINDINGS: found, SHEET: sheet}.items():
        if content is None:
            (output_dir / name).unlink(missing_ok=True)
            continue
        with atomic_path(output_dir / name) as partial:
            if isinstance(content, Image.Image):
                content.save(partial, compress_level=3)
            else:
                write_table(content, partial)
            own.append(file_digest(partial))
            write_json(output_dir / _RECORD, own)
