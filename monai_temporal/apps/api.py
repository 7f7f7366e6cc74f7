"""The Python interface: ``train``, ``finetune`` and ``load``. It runs the bundles' own configs."""

from __future__ import annotations

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from monai_temporal.bundle.config import Config
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.tables import TABLE_OPTIONS, Table, read_results
from monai_temporal.metrics.standing import Standing
from monai_temporal.prediction.listing import FilmSource
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, read_json
from monai_temporal.utils.output_folder import RESULTS, Results
from monai_temporal.workflows.film_model import FilmModel

_FOR_EVALUATION = (*TABLE_OPTIONS, "device", "reader", "correct_polarity", "check_film")
"""The options of ``inference.json`` that ``evaluate.yaml`` and ``finetune.yaml`` have too."""
_FOR_FOLDERS = ("heatmaps", "dicom", "timeline", "batch_size")
"""Those that only a prediction into an output folder reads."""


class Evaluation:
    """The results in an output folder. They stay the same when a later run uses that folder.

    Args:
        output_dir: the folder.
    """

    def __init__(self, output_dir: Path) -> None:
        self._results = Results(output_dir.absolute(), RESULTS)

    def __repr__(self) -> str:
        return f"<{self.metrics['summary']} Report: {self.report}>"

    @property
    def folder(self) -> Path:
        """Where they lie: the output folder, or after a later run a folder under its ``earlier``."""
        return self._results.find(self._results.recorded.get("identity"))

    @property
    def predictions(self) -> pd.DataFrame:
        """``predictions.csv``: each held-out prediction, with its `label`."""
        return read_results(self.folder / "predictions.csv")

    @property
    def metrics(self) -> dict[str, Any]:
        """``metrics.json``. Each figure under ``pooled`` has a `value`, and the `low` and `high` of its interval."""
        return read_json(self.folder / "metrics.json")

    @property
    def report(self) -> Path:
        """``report.html``"""
        return self.folder / "report.html"


class Training(Evaluation):
    """The results in a training's or a fine-tuning's output folder, and the bundle that it trained.

    Args:
        output_dir: the folder.
        device: where its model predicts.
    """

    def __init__(self, output_dir: Path, device: str = "auto") -> None:
        super().__init__(output_dir)
        self.device = device
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        """The trained bundle, loaded."""
        bundle = self.folder / "bundle"
        if self._model is None or self._model.bundle.root != bundle:
            self._model = load(bundle, device=self.device)
        return self._model


class Model:
    """A trained bundle. :func:`load` gives one.

    Args:
        bundle: its folder, or a shipped bundle's name.
        options: change those of its ``inference.json``, such as `device`.
    """

    def __init__(self, bundle: StrPath, **options: Any) -> None:
        self.bundle = Bundle.open(bundle)
        self.options = options
        self._loaded = self._written()
        if self.bundle.is_classifier:
            self.film_model.load()
        else:
            Config.of(self.bundle, "inference.json", options).build("model").load()

    @cached_property
    def film_model(self) -> FilmModel:
        """The preparation, network and calibration. The lung segmenter has none."""
        return FilmModel.from_bundle(self.bundle.root, **self.options)

    def __repr__(self) -> str:
        if not self.bundle.is_classifier:
            return f"<{self.bundle.metadata['name']}>"
        return f"<{self.bundle.metadata['name']}, for {self.bundle.metadata['target']}. {self.standing.summary}>"

    @property
    def standing(self) -> Standing:
        """On whom the model was measured, how well it did, and whether it is calibrated."""
        return self.film_model.standing

    def predict(self, films: FilmSource, *, output_dir: StrPath | None = None, **options: Any) -> pd.DataFrame:
        """The rows of ``predictions.csv``. A film that can't be used has its reason under `error`.

        Args:
            films: a table's path, a DataFrame, a folder, a file or a list of files.
            output_dir: also write the results there, as ``monai-temporal predict`` does.
            options: a table's, such as `columns` and `join`. With an `output_dir`, any option of that command, such
                as `heatmaps`. Without one, `mask`, `box`, `side` and `view` for every film.
        """
        if output_dir is None:
            for name in _FOR_FOLDERS:
                if name in options:
                    raise InputError(f"{name} needs an output_dir")
            return self.film_model.predict(films, **self._inherited(*TABLE_OPTIONS) | options)
        return self._job("predict", films, **self.options | options, output_dir=output_dir).table()

    def embed(self, films: FilmSource, **options: Any) -> pd.DataFrame:
        """The encoder's features of the `films`: `image`, `side` for knees, and `e_0`, `e_1`, ...

        It takes what :meth:`predict` takes. If any film can't be used, a last column `error` gives the reasons.
        """
        return self.film_model.embed(films, **self._inherited(*TABLE_OPTIONS) | options)

    def evaluate(self, cohort: Table, output_dir: StrPath, **options: Any) -> Evaluation:
        """Score the model on labelled patients whom it did not train on.

        Args:
            cohort: a table's path, or a DataFrame, with a row for each film.
            output_dir: takes the results.
            options: those of ``evaluate.yaml``, such as `target` and `score`.
        """
        options = self._for_stored("evaluate") | options
        return Evaluation(self._job("evaluate", cohort, output_dir=output_dir, **options).run())

    def finetune(self, cohort: Table, output_dir: StrPath, **options: Any) -> Training:
        """Adapt the model to a site's labelled films. This one stays as it is, and the result has the new `model`.

        Args:
            cohort: a table's path, or a DataFrame, with a row for each film.
            output_dir: takes the results. The same call goes on from where an interrupted one stopped.
            options: those of ``finetune.yaml``, such as `target` and `epochs`.
        """
        options = self._for_stored("finetune") | options
        folder = self._job("finetune", cohort, output_dir=output_dir, **options).run()
        return Training(folder, options.get("device", "auto"))

    def _for_stored(self, job: str) -> dict[str, Any]:
        """The options of its loading for a `job` that takes the bundle as it is stored. Others are refused."""
        changes = [name for name in self.options if name not in (*_FOR_EVALUATION, *_FOR_FOLDERS)]
        if changes:
            raise InputError(
                f"{job} takes a bundle as it is stored, and this one was loaded with {', '.join(changes)}. "
                "Make that change in a copy's configs/inference.json, and load the copy."
            )
        return self._inherited(*_FOR_EVALUATION)

    def _job(self, job: str, films: Any, /, **options: Any) -> Any:
        """Build one of the bundle's configs, which reads its folder again."""
        if self._written() != self._loaded:
            raise InputError(f"{self.bundle.root} has changed since it was loaded. Load it again.")
        _show_progress()
        return _built_job(self.bundle.root, job, films, **options)

    def _written(self) -> dict[str, int]:
        """When each of the model's files was written."""
        return {path.name: path.stat().st_mtime_ns for path in self.bundle.models.glob("*")}

    def _inherited(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}


def train(bundle: StrPath, cohort: Table, output_dir: StrPath, **options: Any) -> Training:
    """Train a bundle on a cohort, score it on held-out patients, and write the report.

    Args:
        bundle: a bundle's folder, or a shipped one's name such as ``covid_outcome_classification``.
        cohort: a table's path, or a DataFrame, with a row for each film.
        output_dir: takes the results. The same call goes on from where an interrupted one stopped.
        options: those of the bundle's ``pipeline.yaml``, such as `target`, `preset` and `handlers`. A section is a
            dictionary, as in ``recalibration={"epochs": 20}``. `config_file` names a further config.

    Raises:
        InputError: for a table, a file or an option that can't be used.
    """
    _show_progress()
    folder = run_job(bundle, "train", cohort, output_dir=output_dir, **options)
    return Training(folder, options.get("device", "auto"))


def finetune(bundle: StrPath, cohort: Table, output_dir: StrPath, **options: Any) -> Training:
    """Adapt a trained bundle to a site's labelled films, and report how it did before and after.

    Args:
        bundle: a trained bundle's folder, or a shipped one's name such as ``knee_kl_classification``.
        cohort: a table's path, or a DataFrame, with a row for each film.
        output_dir: takes the results. The same call goes on from where an interrupted one stopped.
        options: those of the bundle's ``finetune.yaml``, such as `target` and `epochs`.

    Raises:
        InputError: for a table, a file or an option that can't be used.
    """
    _show_progress()
    folder = run_job(bundle, "finetune", cohort, output_dir=output_dir, **options)
    return Training(folder, options.get("device", "auto"))


def load(bundle: StrPath, **options: Any) -> Model:
    """Open a trained bundle.

    Args:
        bundle: its folder, or a shipped one's name such as ``knee_kl_classification``.
        options: change those of its ``inference.json``, such as `device`.

    Example:
        >>> load("knee_kl_classification").standing.metric
        'quadratic_kappa'
    """
    return Model(bundle, **options)


def run_job(bundle: StrPath, job: str, films: Any, /, **options: Any) -> Any:
    """Run the config of a `bundle` that does this `job` on these `films`, such as ``train`` or ``predict``."""
    return _built_job(bundle, job, films, **options).run()


def _built_job(bundle: StrPath, job: str, films: Any, /, **options: Any) -> Any:
    opened = Bundle.open(bundle)
    training = "pipeline.yaml" if opened.is_classifier else "train.yaml"
    file, option, runner = {
        "train": (training, "manifest", "train#trainer"),
        "predict": ("inference.json", "dataset_dir", "evaluator"),
        "evaluate": ("evaluate.yaml", "manifest", "evaluator"),
        "finetune": ("finetune.yaml", "manifest", "train#trainer"),
    }[job]
    return Config.of(opened, file, {option: films, **options}).build(runner)


def _show_progress() -> None:
    """Say what a long job does, as the commands do, unless the user's program has set up its own logging."""
    logger = logging.getLogger("monai_temporal")
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)
