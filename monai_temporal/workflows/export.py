"""A trained model as a complete, movable MONAI bundle that holds no patient's id or picture."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from monai_temporal import __version__
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing
from monai_temporal.networks.zone_features import ZoneFeatures
from monai_temporal.utils.files import read_json, write_json, write_text
from monai_temporal.utils.weights import save_weights
from monai_temporal.workflows.bundle_standing import HISTORY_STANDING, STANDING
from monai_temporal.workflows.cross_validation import FoldModel
from monai_temporal.workflows.encoders import backbone, zone_settings
from monai_temporal.workflows.evaluation import run_settings, versions
from monai_temporal.workflows.flow import cohort_notes
from monai_temporal.workflows.history import FittedHistory
from monai_temporal.workflows.options import FORMAT_VERSION
from monai_temporal.workflows.pages import render
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.seen_films import fingerprints_of, record_seen, source_bundles


def export_bundle(
    run: Run,
    model: FoldModel,
    calibration: Calibration,
    history: FittedHistory | None,
    metrics: dict[str, Any] | None,
    folder: Path,
) -> None:
    """Write the bundle that the run was started from to `folder`, with this model in it."""
    source, models = run.options.bundle_root, folder / "models"
    (folder / "configs").mkdir(parents=True)
    for path in (*source.glob("LICENSE"), *filter(Path.is_file, (source / "configs").iterdir())):
        shutil.copyfile(path, folder / path.relative_to(source))
    save_weights(model.fitted.network(), models / "model.pt", half=run.options.half_weights)
    calibration.save(models / "calibration.json")
    standing = Standing(**metrics["standing"]) if metrics else Standing(calibrated=calibration.is_calibrated)
    standing.save(models / STANDING)
    learnt_from = run.rows_of(run.plan.final.train.union(*run.plan.final.validation))
    record_seen(models, fingerprints_of(learnt_from), source_bundles(run.method))
    for name, path in run.cache.prepare.weights.items():
        shutil.copyfile(path, models / name)
    config = read_json(folder / "configs" / "inference.json")
    config["network_def"] = model.fitted.definition
    config["preprocessing"] |= {"size": run.cache.prepare.size, "models": "@models", **run.cache.prepare.settings}
    config["finishing"] |= model.fitted.finish.settings
    config["history"] = history and _export_history(run, history, models)
    if history:
        measured = metrics and metrics["history"]
        unmeasured = Standing(calibrated=history.calibration.is_calibrated)
        (Standing(**measured["standing"]) if measured else unmeasured).save(models / HISTORY_STANDING)
    write_json(folder / "configs" / "inference.json", config)
    metadata = _metadata(run, read_json(folder / "configs" / "metadata.json"), metrics)
    write_json(folder / "configs" / "metadata.json", metadata)
    write_json(folder / "docs" / "settings.json", run_settings(run))
    write_text(folder / "docs" / "README.md", _card(run, model, calibration, bool(history), metadata, metrics))


def _export_history(run: Run, history: FittedHistory, models: Path) -> dict[str, Any]:
    settings = run.method.temporal
    encoder = backbone(run, zone_settings(settings.encoder, settings.zone_size))
    zones = {"architecture": encoder.spec["architecture"], "size": settings.zone_size}
    network = ZoneFeatures(**zones)
    network.encoder.load_state_dict(encoder.weights)
    save_weights(network, models / "zone_encoder.pt", half=run.options.half_weights)
    shutil.copyfile(history.weights, models / "history.pt")
    history.calibration.save(models / "history_calibration.json")
    arguments = {"model": "@model", "network": history.spec, "zones": zones, "registration": settings.registration}
    return {"_target_": "monai_temporal.workflows.forecast.HistoryModel", **arguments}


def _metadata(run: Run, template: dict[str, Any], metrics: dict[str, Any] | None) -> dict[str, Any]:
    found, pooled = versions(run.device), metrics["pooled"] if metrics else {}
    template["network_data_format"]["inputs"]["image"]["spatial_shape"] = [run.method.preparation.size] * 2
    return template | {
        "format_version": FORMAT_VERSION,
        "target": run.options.target.lstrip("$@%"),  # MONAI would take these for an expression, a reference or a macro
        "monai_version": found["monai"],
        "pytorch_version": found["torch"].split("+")[0],
        "numpy_version": found["numpy"],
        "required_packages_version": {"monai_temporal": __version__},
        "data_source": "See docs/README.md",
        "eval_metrics": {name: figure["value"] for name, figure in pooled.items() if "_grade_" not in name},
    }


def _card(
    run: Run,
    model: FoldModel,
    calibration: Calibration,
    history: bool,
    metadata: dict[str, Any],
    metrics: dict[str, Any] | None,
) -> str:
    trained = run.cohort.rows.iloc[run.scored_rows(model.fold.train)]
    return render(
        "card.md",
        metadata=metadata,
        metrics=metrics,
        settings=run_settings(run),
        notes=metrics["notes"] if metrics else cohort_notes(run),
        patients=trained["patient"].nunique(),
        images=len(trained),
        taught=model.taught,
        history=history,
        calibration=calibration,
    )
