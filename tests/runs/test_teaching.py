import numpy as np
import pytest
from running import CHEST, QUICK, begin, metrics, run_config

from monai_temporal.data import Phantom
from monai_temporal.workflows import teaching
from monai_temporal.workflows.cross_validation import fit_fold
from monai_temporal.workflows.recalibration import RecalibrationStage

GATED = {"gate": True}


def test_series_whose_later_visits_are_noise_are_left_out_and_the_report_says_so(tmp_path):
    manifest = Phantom(patients=60, unlabelled=16, visits=(2, 3), cue=0.1, size=96, informative=False).write(tmp_path)
    run_config(CHEST, "pipeline.yaml", manifest=manifest, output_dir=tmp_path / "run", recalibration=GATED, **QUICK)
    found = metrics(tmp_path / "run")
    assert not any(fold["used_series"] for fold in found["folds"])
    assert "Series didn't help" in (tmp_path / "run" / "report.html").read_text().replace("&#39;", "'")


def test_series_that_show_the_progression_pass_the_gate(tmp_path):
    manifest = Phantom(patients=120, visits=(3, 4), cue=0.02, size=96).write(tmp_path)
    run = begin(CHEST, manifest=manifest, output_dir=tmp_path / "run", recalibration=GATED, pretraining={"epochs": 0})
    assert fit_fold(run, run.plan.final).taught


@pytest.mark.parametrize("patience", [None, 2])
def test_a_teacher_neither_trains_nor_stops_on_the_patients_whom_it_judges(
    patience, chest_manifest, tmp_path, monkeypatch
):
    seen, judged, train, judge = [], [], teaching.train_series, teaching._judgement

    def training(run, spec, samples, validation, **options):
        seen.append({sample.patient for sample in [*samples, *validation]})
        assert bool(validation) == bool(patience)
        return train(run, spec, samples, validation, **options)

    def judging(run, samples, parts, outputs):
        judged.extend(parts)
        return judge(run, samples, parts, outputs)

    monkeypatch.setattr(teaching, "train_series", training)
    monkeypatch.setattr(teaching, "_judgement", judging)
    run = begin(CHEST, manifest=chest_manifest, output_dir=tmp_path, temporal={"patience": patience, "epochs": 1})
    teaching.teach(run, run.plan.final)
    assert len(judged) == 3 and all(part and not part & own for part, own in zip(judged, seen, strict=True))


def test_the_last_epoch_is_kept_when_asked(chest_manifest, tmp_path):
    run = begin(CHEST, manifest=chest_manifest, output_dir=tmp_path, pretraining={"epochs": 0})
    overfitted = {"epochs": 25, "learning_rate": 0.03}
    best, last = (
        RecalibrationStage(run.using(run.method.changed(recalibration=changes)), run.plan.final, None).fit()
        for changes in (overfitted, overfitted | {"keep_best": False})
    )
    assert best.epoch < last.epoch == 25
    assert not np.allclose(best.held_logits, last.held_logits)
