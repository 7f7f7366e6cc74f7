"""The ``monai-temporal`` command. Each subcommand imports what it needs when it runs, so that help is instant."""

from __future__ import annotations

import argparse
import logging
import sys
import webbrowser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from monai_temporal.utils.command_line import split_words
from monai_temporal.utils.errors import InputError, exit_on_input_error, suggestion
from monai_temporal.utils.importing import import_monai_for_good
from monai_temporal.utils.mending import suggesting_command
from monai_temporal.utils.version import VERSION

_JOBS = {
    "train": ("train a bundle on a table, score it and report", "TABLE", "pipeline.yaml"),
    "predict": ("predict films with a trained bundle", "FILMS", "inference.json"),
    "evaluate": ("score a trained bundle on a labelled table", "TABLE", "evaluate.yaml"),
    "finetune": ("adapt a trained bundle to your site's labelled films", "TABLE", "finetune.yaml"),
}
"""The commands that run a bundle's config, and so take its options: what each does, its input and that config."""
_INPUTS = {"TABLE": "a manifest with a row for each film", "FILMS": "a folder, a table or one file"}
_EXAMPLES = {
    "train": "--target icu, --preset smoke or --recalibration#epochs 20",
    "predict": "--heatmaps true, --dicom true or --device cpu",
    "evaluate": "--target icu or --score all",
    "finetune": "--epochs 20, --folds 5 or --device cpu",
}
_TASKS = ("binary", "multiclass", "ordinal", "regression", "survival", "severity")
_READER = {
    "polarity": "bone_high or bone_low: which values are bone, whatever the header says",
    "orientation": "stored: ignore a DICOM file's Patient Orientation",
    "nifti_layout": "rows_first, columns_first or dcm2niix: how a NIfTI array holds the picture",
}
_PREPARATION = {
    "polarity": "false: leave negatives as they are",
    "film_check": "false: take any picture",
    "find_anatomy": "false: look for no lungs or joints",
}


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviation, and answers a mistyped option with the nearest one."""

    def __init__(self, **settings: Any) -> None:
        self.options: list[str] = []
        super().__init__(allow_abbrev=False, **settings)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        self.options += [name for name in names if name.startswith("-")]
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee {self.prog} --help\n")

    def refuse_unknown(self, words: Sequence[str]) -> None:
        """Left to argparse, a mistyped option that is required would only be reported as missing."""
        words = words[: words.index("--")] if "--" in words else words
        names = [word.partition("=")[0] for word in words if word.startswith("-") and word.lstrip("-")[:1].isalpha()]
        if unknown := [name for name in names if name not in self.options]:
            self.error("\n".join(f"unknown option {name}. {suggestion(name, self.options)}" for name in unknown))


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with `argv`, or else with the process's arguments."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parsers()
    if words and words[0] in _JOBS:
        options = _job_options(commands[words[0]], words[0], words[1:])
    elif words and words[0] in commands:
        commands[words[0]].refuse_unknown(words[1:])
        options = vars(commands[words[0]].parse_args(_attach_labels(words[1:])))
    else:
        parser.refuse_unknown(words[:1])
        if words and not words[0].startswith("-"):
            parser.error(f"unknown command {words[0]!r}. {suggestion(words[0], commands)}")
        parser.parse_args(words[:1])
        parser.exit(2, parser.format_help())
    logging.basicConfig(format="%(message)s")
    if words[0] in (*_JOBS, "demo"):
        logging.getLogger("monai_temporal").setLevel(logging.INFO)
    try:
        with exit_on_input_error(), suggesting_command([parser.prog, *words]):
            if words[0] in (*_JOBS, "demo", "summarise"):
                import_monai_for_good()
            options.pop("run")(**options)
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="monai-temporal",
        description="Learn from serial radiographs, and predict from a single one.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, run: Callable[..., None], summary: str, *, output: str = "") -> _Parser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(run=run)
        if output:
            added.add_argument("--output_dir", type=_path, required=True, metavar="DIR", help=output)
        return added

    for name, (summary, films, config) in _JOBS.items():
        job = command(name, _job, summary, output="gets the results")
        job.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or the name of a shipped one")
        job.add_argument("films", metavar=films, help=_INPUTS[films])
        job.add_argument("--config_file", metavar="FILE", help="a further config, whose entries replace the bundle's")
        job.epilog = f"It takes every option of the bundle's configs/{config}, such as {_EXAMPLES[name]}."
    command(
        "demo",
        _demo,
        "train on drawn patients, show what series add, and open a timeline",
        output="gets all that it writes",
    )
    written = "gets manifest.csv, findings.csv and contact_sheet.png"
    _check_options(command("check", _check, "show how a table or a folder of films is understood", output=written))
    bundle = command("bundle", _bundle, "make an editable copy of a shipped bundle", output="the copy is DIR/NAME")
    bundle.add_argument("name", metavar="NAME", help="such as covid_outcome_classification or knee_kl_classification")
    summarise = command("summarise", _summarise, "give an older bundle the summary of its training films")
    summarise.add_argument("bundle", type=_filled, metavar="BUNDLE", help="gets models/training_summary.pt")
    summarise.add_argument("films", type=_path, metavar="FILMS", help="a table or a folder of its training films")
    summarise.add_argument("--columns", metavar="PAIRS", help="your columns' names, as in 'File=image,MRN=patient_id'")
    summarise.add_argument("--date_order", type=_one_of("dmy", "mdy"), metavar="ORDER", help="dmy or mdy")
    serve = command("serve", _serve, "serve a trained bundle through MONAI Label")
    serve.add_argument("--bundle_root", type=_path, required=True, metavar="B", help="a trained bundle")
    serve.add_argument(
        "--studies", type=_studies, required=True, metavar="FOLDER", help="the films, a manifest or a DICOMweb address"
    )
    serve.add_argument("--dicomweb_filter", metavar="PAIRS", help="what its films must match: BodyPartExamined=KNEE")
    serve.add_argument("--work_dir", type=_path, metavar="DIR", help="for the grades. Default: FOLDER/.monai_temporal")
    serve.add_argument("--port", type=_port, default=8000, metavar="N", help="default: %(default)s")
    serve.add_argument(
        "--host", type=_filled, default="127.0.0.1", metavar="H", help="default: %(default)s. The server has no login"
    )
    _table_options(serve)
    return parser, dict(commands.choices)


def _job_options(parser: _Parser, job: str, words: Sequence[str]) -> dict[str, Any]:
    """The bundle's config knows which options there are, so argparse sees only the words that every job needs."""
    alone, typed = split_words(words)
    if "help" in typed or "h" in typed:
        parser.parse_args(["--help"])
    output = ["--output_dir", "given"] if "output_dir" in typed else []
    options = parser.parse_args([*output, "--", *alone])
    return {"run": _job, "job": job, "bundle": options.bundle, "films": options.films, "typed": typed}


def _check_options(check: _Parser) -> None:
    add = check.add_argument
    add(
        "source", type=_path, metavar="TABLE_OR_FOLDER", help="a CSV, TSV, Excel or Parquet table, or a folder of films"
    )
    add("--target", metavar="COLUMN", help="the labels. Default: ventilation for chests, kl_grade for knees")
    add("--task", type=_one_of(*_TASKS), help=f"{', '.join(_TASKS)}. Default: binary for chests, ordinal for knees")
    add("--level", type=_one_of("patient", "image"), help="patient or image. Default: patient, or for knees image")
    add("--classes", metavar="NAMES", help="the classes in order, as in mild,moderate,severe. Default: the table's")
    add("--horizons", metavar="TIMES", help="for survival: as in 3,7,14, in the unit of the table's time column")
    add("--event_at", metavar="VALUE", help="for survival: the event is the first film whose target reaches this")
    add("--event_rise", metavar="VALUE", help="for survival: the event is a rise of the target by this much")
    add("--competing", metavar="COLUMN", help="for survival: an event that rules the target out, such as death")
    add("--covariates", metavar="COLUMNS", help="clinical columns for the model, as in age,sex")
    add("--film_labels", metavar="COLUMNS", help="columns that each film has, which teach, as in effusion,edema")
    add("--anatomy", type=_one_of("chest", "knee"), help="chest or knee. Default: what the films show")
    _table_options(check)
    add("--preset", default="default", metavar="NAME", help="prepare the films as this preset does")
    add("--table_only", action="store_true", help="decode no film: quick, but with no contact sheet")
    for name, text in _READER.items():
        add(f"--reader#{name}", metavar="VALUE", help=text)
    for name, text in _PREPARATION.items():
        add(f"--preparation#{name}", metavar="BOOL", help=text)


def _table_options(parser: _Parser) -> None:
    add = parser.add_argument
    add("--columns", metavar="PAIRS", help="your columns' names, as in 'File=image,MRN=patient_id'")
    add("--date_order", type=_one_of("dmy", "mdy"), metavar="ORDER", help="dmy or mdy: how to read 03/04/2021")
    add("--layout", metavar="NAME", help="a data set's layout, your own file, or none. Default: what the header shows")
    add("--image_root", type=_path, metavar="DIR", help="look for each image under DIR, at any depth")
    add("--join", metavar="TABLES", help="add other tables' columns, as in a.csv,b.xlsx")
    add("--from_path", metavar="PATTERN", help="take columns from the paths: 'patient{patient_id}/study{visit}/'")
    add("--labels", metavar="PAIRS", help="what values mean, as in 'SEVERE=1,MILD=0,-1=unknown' or 'side:1=R'")
    add("--contains", metavar="NAMES", help="the target's cells are lists, and one that names this is a yes")
    add("--any_film", nargs="?", const="true", metavar="BOOL", help="true: a patient is a yes if any film is")
    add("--skip_missing", nargs="?", const="true", metavar="BOOL", help="true: leave out rows whose file is missing")


def _attach_labels(words: Sequence[str]) -> list[str]:
    """As a word of its own, argparse would take the value in ``--labels -1=unknown`` for an option."""
    attached: list[str] = []
    for word in words:
        if attached[-1:] == ["--labels"] and not word.startswith("--"):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def _filled(text: str) -> str:
    """An unset shell variable must not come to mean the current folder, or every network interface."""
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty")
    return text


def _path(text: str) -> Path:
    try:
        return Path(_filled(text)).expanduser()
    except RuntimeError:  # a name such as ~$cohort.xlsx
        return Path(text)


def _studies(text: str) -> Path | str:
    return text if text.startswith(("http://", "https://")) else _path(text)


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 65535, got {text!r}")
    return int(text)


def _one_of(*valid: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in valid:
            raise argparse.ArgumentTypeError(f"can't be {text!r}. {suggestion(text, valid)}")
        return text.lower()

    return choose


def _job(job: str, bundle: str, films: str, typed: dict[str, str | None]) -> None:
    from monai_temporal.apps.api import run_job
    from monai_temporal.bundle.options import typed_values

    sys.path.append(str(Path.cwd()))  # as under python -m, so that a config can name the user's own modules
    if not films.strip():
        raise InputError("the films' path is empty")
    run_job(bundle, job, Path(films), **typed_values(typed))


def _demo(output_dir: Path) -> None:
    from monai_temporal.apps.demo import demo

    report, timeline = demo(output_dir)
    print(f"\nThe report:\n{report}\nThe new patients' timeline:\n{timeline}")
    if sys.stdout.isatty():
        webbrowser.open(timeline.as_uri())


def _check(output_dir: Path, **options: Any) -> None:
    from monai_temporal.apps.check import check
    from monai_temporal.apps.check_input import CheckOptions

    for section, names in {"reader": _READER, "preparation": _PREPARATION}.items():
        given = {name: options.pop(f"{section}#{name}") for name in names}
        options[section] = {name: value for name, value in given.items() if value is not None}
    print(check(CheckOptions.parse(options), output_dir))


def _bundle(name: str, output_dir: Path) -> None:
    from monai_temporal.apps.bundle_copy import copy_bundle

    print(copy_bundle(name, output_dir))


def _summarise(bundle: str, films: Path, **options: Any) -> None:
    from monai_temporal.apps.summarise import summarise

    print(summarise(bundle, films, **options))


def _serve(bundle_root: Path, studies: Path | str, host: str, port: int, work_dir: Path | None, **options: Any) -> None:
    from monai_temporal.apps.label.server import serve

    given = {name: value for name, value in options.items() if value is not None}
    serve(bundle_root, studies, host=host, port=port, work_dir=work_dir, **given)


if __name__ == "__main__":
    main()
