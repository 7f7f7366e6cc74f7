"""The Python interface: ``monai_temporal.train`` and ``monai_temporal.load``. It runs the bundles' own configs."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from monai_temporal.bundle.config import Config
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.tables import Table, read_results
from monai_temporal.metrics.standing import Standing
from monai_temporal.prediction.listing import FilmSource
from monai_temporal.utils.files import StrPath, read_json
from monai_temporal.workflows.film_model import FilmModel


@dataclass(frozen=True)
class Evaluation:
    """The results in an output folder."""

    folder: Path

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


@dataclass(frozen=True)
class Training(Evaluation):
    """The results in a training's output folder, and the bundle that it trained."""

    device: str = "auto"

    @cached_property
    def model(self) -> Model:
        return load(self.folder / "bundle", device=self.device)


class Model:
    """A trained bundle. :func:`load` gives one.

    Args:
        bundle: its folder, or a shipped bundle's name.
        options: change those of its ``inference.json``, such as `device`.
    """

    def __init__(self, bundle: StrPath, **options: Any) -> None:
        self.bundle = Bundle.open(bundle)
        self.options = options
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
            options: `columns` and `date_order` for a table. With an `output_dir`, any option of that command, such
                as `heatmaps`. Without one, `mask`, `box`, `side` and `view` for every film.
        """
        if output_dir is None:
            return self.film_model.predict(films, **self._inherited("columns", "date_order") | options)
        _show_progress()
        return run_job(self.bundle.root, "predict", films, **self.options | options, output_dir=output_dir)

    def embed(self, films: FilmSource, **options: Any) -> pd.DataFrame:
        """The encoder's features of the `films`: `image`, `side` for knees, and `e_0`, `e_1`, ...

        It takes what :meth:`predict` takes. If any film can't be used, a last column `error` gives the reasons.
        """
        return self.film_model.embed(films, **self._inherited("columns", "date_order") | options)

    def evaluate(self, cohort: Table, output_dir: StrPath, **options: Any) -> Evaluation:
        """Score the model on labelled patients whom it did not train on.

        Args:
            cohort: a table's path, or a DataFrame, with a row for each film.
            output_dir: takes the results.
            options: those of ``evaluate.yaml``, such as `target` and `score`.
        """
        _show_progress()
        options = self._inherited("columns", "date_order", "device", "reader") | options
        return Evaluation(run_job(self.bundle.root, "evaluate", cohort, output_dir=output_dir, **options))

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
    """Run the config of a `bundle` that does this `job` on these `films`: ``train``, ``predict`` or ``evaluate``."""
    opened = Bundle.open(bundle)
    training = "pipeline.yaml" if opened.is_classifier else "train.yaml"
    file, option, runner = {
        "train": (training, "manifest", "train#trainer"),
        "predict": ("inference.json", "dataset_dir", "evaluator"),
        "evaluate": ("evaluate.yaml", "manifest", "evaluator"),
    }[job]
    return Config.of(opened, file, {option: films, **options}).build(runner).run()


def _show_progress() -> None:
    """Say what a long job does, as the commands do, unless the user's program has set up its own logging."""
    logger = logging.getLogger("monai_temporal")
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
