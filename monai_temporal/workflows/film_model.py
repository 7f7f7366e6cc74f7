"""A trained bundle as one object that predicts. Every way of predicting comes here."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import torch
from monai.inferers import Inferer, SimpleInferer

from monai_temporal.bundle.config import Config
from monai_temporal.bundle.covariates import BOTH, FILM_ALONE_NOTE, CovariateModel
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.tables.options import TABLE_OPTIONS, table_options_in
from monai_temporal.metrics.standing import Standing
from monai_temporal.metrics.training_summary import TrainingSummary
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.prediction.batches import Film, batch_records, crop_table, film_batches
from monai_temporal.prediction.changes import with_changes
from monai_temporal.prediction.forward import ForwardPass, Outputs
from monai_temporal.prediction.journal import Journal
from monai_temporal.prediction.listing import FilmSource, check_wanted, list_films
from monai_temporal.prediction.notice import Likeness
from monai_temporal.prediction.recorder import NETWORK_COLUMNS, Recorder, Row
from monai_temporal.targets import Target
from monai_temporal.targets.survival import TOO_LATE
from monai_temporal.transforms.crops import Crop, join_notes
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.prepare import REVISION, PrepareFilm
from monai_temporal.utils.describe import describe
from monai_temporal.utils.errors import InputError, UnusableImageError, suggestion
from monai_temporal.utils.files import StrPath, digest, file_digest
from monai_temporal.utils.hardware import pick_device, place_network, suggesting_smaller_batch
from monai_temporal.utils.ranks import own_device
from monai_temporal.utils.version import VERSION, check_format

_CELLS = ("mask", "box", "side", "view")


class History(Protocol):
    """Adds predictions from a patient's earlier visits, as :class:`BaseHistory` describes."""

    @property
    def standing(self) -> Standing: ...

    def applies(self, parts: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> bool: ...

    def extend(self, table: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]: ...

    def with_columns(
        self, table: pd.DataFrame, rows: pd.DataFrame, journal: Journal | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]: ...


class FilmModel:
    """A bundle's preparation, network and calibration.

    Args:
        network: untrained. It gets its weights when it is first used.
        models: the folder with ``model.pt`` and ``calibration.json``.
        prepare: turns a file into crops.
        finish: turns a crop into the network's input.
        task: what is predicted, as ``--task`` takes it. By default the anatomy's usual one.
        device: ``auto`` is a CUDA device where there is one, and under ``torchrun`` the process's own.
        inferer: calls the network.

    Example:
        >>> FilmModel.from_bundle("knee_kl_classification", device="cpu").standing.beats_chance
        True
    """

    def __init__(
        self,
        network: SingleFilmNetwork,
        models: StrPath,
        prepare: PrepareFilm,
        finish: FinishFilm,
        *,
        task: Target | str | None = None,
        device: str | torch.device = "auto",
        inferer: Inferer | None = None,
    ) -> None:
        self.models = Path(models)
        self.bundle = Bundle(self.models.parent, self.models)
        self.prepare = prepare
        self.finish = finish
        trained = self.bundle.trained_task(task, prepare.anatomy)
        still_read = {"film_labels": tuple(trained.scored_columns)}  # the others only taught
        self.task = trained.asked(trained.question.model_copy(update=still_read))
        self.device = own_device(pick_device(device))
        self.inferer = inferer or SimpleInferer()
        self.history: History | None = None
        self._untrained = network

    @classmethod
    def from_bundle(cls, bundle_root: StrPath, **options: Any) -> FilmModel:
        """The model of a trained or shipped bundle, with its history model if it has one.

        Args:
            bundle_root: the bundle's folder, or a shipped one's name.
            options: change those of its ``inference.json``, such as `device`.
        """
        bundle = Bundle.open(bundle_root)
        if not bundle.is_classifier:
            raise InputError(
                f"{bundle_root} outlines lungs, and predicts no label. Give `predict` an output_dir for its masks."
            )
        config = Config.of(bundle, "inference.json", options)
        model = config.build("model").load()
        model.history = config.build("history")
        return model

    @cached_property
    def network(self) -> SingleFilmNetwork:
        """Loaded on first use, since MONAI's `check_properties` builds this object even in an untrained bundle."""
        return place_network(self.bundle.network(self._untrained), self.device)

    @cached_property
    def calibration(self) -> Any:
        """That of the network's :meth:`logits`, of the task's own kind."""
        return self.bundle.calibration(self.task)

    @cached_property
    def standing(self) -> Standing:
        """On whom the model was measured, how well it did, and whether it is calibrated."""
        return self.bundle.standing(BOTH if self.covariates else "")

    @cached_property
    def film_standing(self) -> Standing:
        """The same from the film alone. It differs only where the model has covariates."""
        return self.bundle.standing()

    @cached_property
    def covariates(self) -> CovariateModel | None:
        """The model of the clinical columns, if it was trained with any."""
        return self.bundle.covariates(self.task)

    @cached_property
    def summary(self) -> TrainingSummary | None:
        """That of the films that it learnt from, if its bundle has one."""
        return self.bundle.summary()

    @property
    def reading(self) -> dict[str, Any]:
        """How a table of films to predict is read for this model: arguments of :func:`read_manifest`."""
        reading = {"question": self.task.question, "sided": self.prepare.anatomy.sided, "require_target": False}
        if self.task.kind == "survival":  # to tell the films from the event on
            reading["target"] = self.bundle.metadata["target"]
        return reading

    def load(self) -> Self:
        """Load every file now, so that a wrong one is refused before any film is read."""
        if (metadata := self.bundle.configs / "metadata.json").exists():
            check_format(self.bundle.metadata.get("format_version"), metadata)
        for name in ("network", "calibration", "standing", "film_standing", "summary"):
            getattr(self, name)
        self.prepare.load()
        return self

    def with_network(self, network: SingleFilmNetwork) -> Self:
        """The same model with another trained `network`, and without the history model and summary of its own."""
        model = copy.copy(self)
        model.network = place_network(network, self.device)
        model.history = None
        model.summary = None
        return model

    def identity(self) -> list[Any]:
        """Everything but the film and its row that a prediction depends on."""
        paths = [*self.models.iterdir(), *self.bundle.configs.glob("metadata.json")]
        files = {path.name: file_digest(path) for path in paths if path.is_file()}
        steps = describe([self.finish.settings, self.network, self.inferer, self.task])
        return [files, self.prepare.identity(), steps, self.device.type]

    def key(self) -> str:
        """A key for results that outlast a command: the :meth:`identity`, and the code that makes the inputs."""
        own_prepare = None if type(self.prepare) is PrepareFilm else self.prepare  # with any options that it adds
        own_parts = describe([type(self), own_prepare, self.prepare.anatomy, self.finish])
        return digest(VERSION, REVISION, self.identity(), own_parts)

    def predict(self, image: FilmSource, **options: Any) -> pd.DataFrame:
        """The rows of ``predictions.csv``: one for each film, or for each of its knees.

        A film that can't be used has its reason under `error`. A batch that is unlike the training films gets one
        warning in the log.

        Args:
            image: a file, or else a list of files, a folder, a table or a DataFrame.
            options: a table's, such as `columns`; or `mask`, `box`, `side` and `view` for every film.
        """
        rows = _listed(image, options, self.reading)
        table = self.predict_rows(rows)
        self.warn_if_unlike(table)
        if self.history:
            table, _ = self.history.extend(table, rows)
        return self.tidy(table)

    def embed(self, films: FilmSource, **options: Any) -> pd.DataFrame:
        """The encoder's features: `image`, `side` for knees, and `e_0`, `e_1`, ...

        It takes what :meth:`predict` takes. If any film can't be used, a last column `error` gives the reasons.
        """
        rows = _listed(films, options, {})
        known = crop_table(self._records(rows, 16, Recorder()), rows)
        usable = known[known["error"] == ""]
        features = pd.DataFrame(np.stack(usable["features"]), usable.index) if len(usable) else pd.DataFrame()
        table = known[["image", "side"]].join(features.add_prefix("e_"))
        return self.tidy(table.assign(error=known["error"]) if len(usable) < len(known) else table)

    def predict_rows(
        self, rows: pd.DataFrame, *, batch_size: int = 16, recorder: Recorder | None = None
    ) -> pd.DataFrame:
        """Predictions for a manifest's `rows`, each with the numbers of its `film` and of its `crop` on that film.

        A crop's row also has the network's uncalibrated `logits` and its `features`, each a vector in one cell.
        :meth:`tidy` drops all four columns. Films are decoded in threads while the network runs, and a bad one costs
        one row.
        """
        return self.tabulate(self._records(rows, batch_size, recorder or Recorder()), rows)

    def record_batches(
        self, rows: pd.DataFrame, numbers: np.ndarray, batch_size: int, recorder: Recorder
    ) -> Iterator[dict[int, list[Row]]]:
        """Run the network, and give each batch's records by their films' places in the manifest.

        Args:
            rows: a manifest's.
            numbers: the places of those that are wanted.
            batch_size: the films that the network takes at a time.
            recorder: has any finished records, and is shown the new ones.
        """
        options: dict[str, Any] = {}
        if recorder.wants_picture:
            options["with_picture"] = True
        if not self._may_use_mask:
            options["with_mask"] = False
        prepare = partial(self.prepared, **options)
        encode = partial(self.outputs, with_heat=recorder.wants_heat)
        for batch in film_batches(rows, numbers, batch_size, prepare, recorder):
            with suggesting_smaller_batch("predicting", batch_size):
                films = batch_records(batch, encode, recorder)
            yield {number: records for (number, _, _), records in zip(batch, films, strict=True)}

    def tabulate(self, films: Sequence[list[Row]], rows: pd.DataFrame) -> pd.DataFrame:
        """What :meth:`predict_rows` gives, from records that the network has made.

        Args:
            films: the records of each row.
            rows: a manifest's. They hold every film of their patients.
        """
        known = crop_table(films, rows)
        usable = known[known["error"] == ""]
        logits = np.stack(usable["logits"]) if len(usable) else np.zeros((0, self.task.outputs))
        answers, notes = self._answers(logits, rows.iloc[usable["film"]])
        answers = answers.set_axis(usable.index).astype(dict.fromkeys(answers.select_dtypes("float32"), float))
        known.loc[usable.index, "note"] = list(map(join_notes, usable["note"].tolist(), notes))
        doubts = known.columns.get_loc("error")
        table = pd.concat([known.iloc[:, :doubts], answers, known.iloc[:, doubts:]], axis=1)
        return with_changes(table.astype(self.task.column_types), rows, self.task, self.calibration_for(rows))

    def warn_if_unlike(self, table: pd.DataFrame) -> None:
        """Log a warning if the films of a `table` from :meth:`predict_rows` are unlike those that it learnt from."""
        Likeness(self.summary).add(table).warn()

    def calibration_for(self, rows: pd.DataFrame) -> Any:
        """The calibration of the predictions for a manifest's `rows`, which depends on whether they have covariates."""
        covariates = self._covariates_for(rows)
        return covariates.both if covariates else self.calibration

    def standing_for(self, rows: pd.DataFrame) -> Standing:
        """Likewise the standing of the predictions for those `rows`."""
        return self.standing if self._covariates_for(rows) else self.film_standing

    def _covariates_for(self, rows: pd.DataFrame) -> CovariateModel | None:
        """The model of the clinical columns, if there is one and the `rows` have them."""
        return self.covariates if self.covariates and self.covariates.is_given(rows) else None

    def tidy(self, table: pd.DataFrame) -> pd.DataFrame:
        """A `table` without the columns that are of no use to its reader."""
        unwanted = ["film", "crop", *NETWORK_COLUMNS]
        if not self.prepare.anatomy.sided:
            unwanted.append("side")
        return table.drop(columns=unwanted, errors="ignore")

    def prepared(self, row: Row, **options: bool) -> Film:
        """A manifest's `row` as a prepared film, or else the reason why it has none. `options` go to `prepare`."""
        try:
            check_wanted(row)
            return self.prepare(row, **options)
        except UnusableImageError as error:
            return error.cause

    def outputs(self, crops: Sequence[Crop], *, with_heat: bool = False) -> Outputs:
        """The logits and features of one or more `crops`, `with_heat` maps or without, from one forward pass."""
        outputs = self._forward(crops, with_heat=with_heat)
        if not with_heat:
            return outputs
        maps = np.stack(list(map(self.prepare.anatomy.confined, outputs.heat, crops)))
        masks = [crop.mask for crop in crops]
        return outputs._replace(heat=self.task.shown_heat(maps, masks, outputs.logits, self.calibration))

    def inputs(self, crops: Sequence[Crop]) -> torch.Tensor:
        """The network's input (B, 1, S, S) in [0, 1]."""
        return torch.from_numpy(np.stack([self.finish(crop) for crop in crops]))[:, None].to(self.device) / 255

    def logits(self, crops: Sequence[Crop]) -> np.ndarray:
        """Uncalibrated, (len(crops), outputs)."""
        return self.outputs(crops).logits

    def heat_maps(self, crops: Sequence[Crop]) -> np.ndarray:
        """For each crop, (S, S) in [0, 1]: what speaks for disease."""
        return self.outputs(crops, with_heat=True).heat

    @property
    def _may_use_mask(self) -> bool:
        """Whether its input or its heat may depend on the lungs. A class of the user's own is taken to need them."""
        is_plain = type(self) is FilmModel and type(self.prepare) is PrepareFilm and type(self.finish) is FinishFilm
        shapes_heat = type(self.task).shown_heat is not Target.shown_heat
        return not is_plain or self.finish.mask is not None or shapes_heat

    @property
    def _forward(self) -> ForwardPass:
        return ForwardPass(self.network, self.inputs, self.task, self.inferer, self.device)

    def _records(self, rows: pd.DataFrame, batch_size: int, recorder: Recorder) -> list[list[Row]]:
        batches = self.record_batches(rows, np.arange(len(rows)), batch_size, recorder)
        return [records for batch in batches for records in batch.values()]

    def _answers(self, logits: np.ndarray, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The task's columns for N crops' `logits` and their manifest's `rows`, and what must be said with each."""
        if covariates := self._covariates_for(rows):
            answers = self.task.columns(covariates.logits(rows, logits), covariates.both)
            notes = [join_notes(note, self.standing.note) for note in covariates.notes(rows)]
        else:
            answers = self.task.columns(logits, self.calibration)
            notes = [join_notes(FILM_ALONE_NOTE if self.covariates else "", self.film_standing.note)] * len(rows)
        too_late = [
            f"{reason}, so its risks don't apply" if reason in TOO_LATE else "" for reason in rows["not_at_risk"]
        ]
        return answers, list(map(join_notes, too_late, notes))


def _listed(films: FilmSource, options: dict[str, Any], reading: dict[str, Any]) -> pd.DataFrame:
    valid = (*TABLE_OPTIONS, *_CELLS)
    for name in options:
        if name not in valid:
            raise InputError(f"unknown option {name}. {suggestion(name, valid)}")
    rows = list_films(films, **table_options_in(options), **reading)
    cells = {name: options[name] for name in _CELLS if options.get(name) is not None}
    if cells:
        read = list_films(pd.DataFrame([{"image": rows["image"].iloc[0], **cells}]))  # as a table's cells are
        for name in cells:
            rows[name] = [read[name].iloc[0]] * len(rows)
    return rows
