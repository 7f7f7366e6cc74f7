"""A trained bundle as one object that predicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from monai.bundle import ConfigComponent, ConfigParser
from monai.inferers import Inferer, SimpleInferer

from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.prepare import PrepareFilm, View
from monai_temporal.utils.errors import InputError, user_error
from monai_temporal.utils.files import StrPath, file_digest
from monai_temporal.utils.hardware import pick_device, place_network
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.utils.weights import load_weights
from monai_temporal.visualize.saliency import grad_cam
from monai_temporal.workflows.bundle_standing import read_standing
from monai_temporal.workflows.inputs import check_wanted
from monai_temporal.workflows.journal import configuration
from monai_temporal.workflows.options import check_format
from monai_temporal.workflows.typed_options import literal

_SHARE = 2
"""The views that one CPU thread takes at a time. A team of threads would wait on any that is decoding a film."""


class FilmModel:
    """A bundle's preparation, network and calibration.

    ``FilmModel.from_bundle(folder).predict("film.dcm")`` gives the rows of ``predictions.csv`` for one film.

    Args:
        models: the folder with ``model.pt`` and ``calibration.json``.
    """

    def __init__(
        self,
        network: SingleFilmNetwork,
        models: StrPath,
        prepare: PrepareFilm,
        finish: FinishFilm,
        *,
        device: str | torch.device = "auto",
        inferer: Inferer | None = None,
    ) -> None:
        self.prepare, self.finish, self.inferer, self.models = prepare, finish, inferer or SimpleInferer(), Path(models)
        self.device, self._untrained = pick_device(device), network

    @cached_property
    def network(self) -> SingleFilmNetwork:
        """Loaded on first use, since MONAI's `check_properties` builds this object even in an untrained bundle."""
        if not (path := self.models / "model.pt").is_file():
            raise InputError(f"{path}: no such weights file. Give a trained bundle as --bundle_root.")
        load_weights(self._untrained, path)
        return place_network(self._untrained.eval().requires_grad_(False), self.device)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.load(self.models / "calibration.json")

    @cached_property
    def standing(self) -> Standing:
        """On whom the model was measured, how well it did, and whether it is calibrated."""
        return read_standing(self.models)

    def identity(self) -> list[Any]:
        """Everything but the film and its row that a prediction depends on."""
        paths = [*self.models.iterdir(), *self.models.parent.glob("configs/metadata.json")]
        files = {path.name: file_digest(path) for path in paths if path.is_file()}
        steps = [self.prepare.identity(), self.finish.settings, configuration(self.network)]
        return [files, *steps, configuration(self.inferer), self.device.type]

    def load(self) -> Self:
        """Load every file now, so that a wrong one is refused before any film is read."""
        prepare = self.prepare
        _ = self.network, self.calibration, self.standing
        _ = prepare.correct, prepare.recognise, prepare.segment, prepare.locate
        return self

    @classmethod
    def from_bundle(cls, bundle_root: StrPath, **options: Any) -> FilmModel:
        """`options` change those of the bundle's ``inference.json``, such as `device`."""
        return bundle_object(bundle_root, "model", **options).load()

    def predict(self, image: StrPath, **row: Any) -> pd.DataFrame:
        """One row for the film, or for each of its knees. `row` may give its `mask`, `box` and `side`."""
        check_wanted({"image": image, "exclude": False, **row})
        views = self.prepare({"image": image, **row}).views
        table = prediction_columns(self.logits(views), self.calibration)
        if self.prepare.anatomy == "knee":
            table["side"] = [view.side for view in views]
        return table.assign(note=[self.note(view) for view in views])

    def note(self, view: View) -> str:
        """The doubts about a view's prediction: those about the film, and those about the model."""
        return join_notes(view.note, self.standing.note)

    def inputs(self, views: Sequence[View]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.finish(view) for view in views]))[:, None].to(self.device) / 255

    def logits(self, views: Sequence[View]) -> np.ndarray:
        """Uncalibrated, (len(views), classes)."""
        if self.device.type != "cpu" or len(views) < _SHARE * torch.get_num_threads():
            return self._logits(views)
        self.network  # noqa: B018 (loaded before threads ask for it)
        return np.concatenate(list(ordered_map(self._logits, chunks(views, _SHARE))))

    @torch.no_grad()
    def _logits(self, views: Sequence[View]) -> np.ndarray:
        return self.inferer(self.inputs(views), self.network).cpu().numpy()

    def heat_maps(self, views: Sequence[View]) -> np.ndarray:
        """For each view, (S, S) in [0, 1]: what speaks for a yes, or for KL 2 or more."""
        return grad_cam(self.network, self.inputs(views)).cpu().numpy()


def join_notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def prediction_columns(logits: np.ndarray, calibration: Calibration) -> pd.DataFrame:
    """`prediction`, `p_0`, `p_1`, ..., `kl2_or_more` for grades, and `prediction_set`."""
    p = calibration.probabilities(logits)
    table = pd.DataFrame({"prediction": calibration.decide(p)} | {f"p_{k}": p[:, k] for k in range(p.shape[1])})
    if p.shape[1] > 2:
        table["kl2_or_more"] = p[:, 2:].sum(axis=1)
    sets = calibration.sets(p)
    return table.assign(prediction_set="" if sets is None else [" or ".join(map(str, np.flatnonzero(s))) for s in sets])


def bundle_parser(bundle_root: StrPath, **options: Any) -> ConfigParser:
    """The ``inference.json`` of a trained bundle."""
    root, parser = Path(bundle_root).expanduser(), ConfigParser()
    if not (root / "configs" / "inference.json").is_file():
        raise InputError(f"{root} is not a bundle: it has no configs/inference.json")
    parser.read_config(root / "configs" / "inference.json")
    parser.read_meta(root / "configs" / "metadata.json")
    check_format(parser.get("_meta_#format_version"), root)
    parser.update({"bundle_root": literal(str(root.resolve())), **options})
    return parser


def bundle_object(bundle_root: StrPath, name: str, **options: Any) -> Any:
    """Build one object of a bundle's ``inference.json``. A user's error comes without MONAI's wrapping."""
    try:
        return bundle_parser(bundle_root, **options).get_parsed_content(name)
    except RuntimeError as error:
        raise user_error(error) or error from None


def build_network(definition: Mapping[str, Any]) -> SingleFilmNetwork:
    return ConfigComponent(dict(definition)).instantiate()  # type: ignore[return-value]


def load_network(bundle_root: Path) -> tuple[SingleFilmNetwork, dict[str, Any]]:
    """A trained bundle's network, and its definition."""
    definition = bundle_parser(bundle_root)["network_def"]
    network = build_network(definition)
    load_weights(network, bundle_root / "models" / "model.pt")
    return network.eval(), definition
