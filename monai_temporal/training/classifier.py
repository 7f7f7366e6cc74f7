"""Stage three of a fold: the single-image classifier, with what the series teach."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.data.folds import Fold
from monai_temporal.engines.evaluator import CollectingEvaluator
from monai_temporal.engines.recalibration import RecalibrationTrainer, Student
from monai_temporal.handlers.distances import PairDistanceHandler
from monai_temporal.losses.prediction import PredictionLoss
from monai_temporal.losses.recalibration import BankAlignment, RecalibrationLoss
from monai_temporal.metrics.calibration import fit_scaling
from monai_temporal.networks.recalibration import RecalibrationMLP
from monai_temporal.transforms.augment import RandAugmentBatch
from monai_temporal.utils.hardware import fast_dtype
from monai_temporal.utils.ranks import is_writer
from monai_temporal.workflows.features import snapshot_features
from monai_temporal.workflows.films import Fetch, classifier_rows, finishing, packed_reader
from monai_temporal.workflows.fitted import (
    Fitted,
    Outputs,
    cached_scores,
    load_fit,
    save_fit,
    with_copies,
    with_training_shares,
)
from monai_temporal.workflows.mentors import run_mentors
from monai_temporal.workflows.pretraining import pretrained_backbone
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.teaching import Teaching, member_holds

_ABOUT_SERIES = {"alignment", "weight", "distillation", "gate"}


class RecalibrationStage:
    """Fits one fold's classifier.

    On a frozen encoder the MLP is an ensemble with a member for each inner fold. Every training patient then both
    teaches and validates, which steadies the stopping and the calibration of a small cohort. A fine-tuned encoder
    has one member and validates on the first inner fold.
    """

    def __init__(self, run: Run, fold: Fold, teaching: Teaching | None) -> None:
        self.run, self.fold, self.teaching, self.settings = run, fold, teaching, run.method.recalibration
        self.frozen = self.settings.trainable_blocks == 0
        self.encoder, self.finish = pretrained_backbone(run, fold), finishing(run, fold)
        self.holds = np.stack([run.cohort.of(part) for part in member_holds(run, fold)], axis=1)  # (rows, members)
        self.labels = run.labels(np.arange(len(run.cohort.rows)))
        self.teacher, self.mentors = self._teacher_targets(), run_mentors(run)
        useful = (self.labels >= 0) | self.teacher.flatten(1).any(dim=1).numpy()
        self.train = np.flatnonzero(useful & run.cohort.of(fold.train) & ~self.holds.all(axis=1))
        self.held = np.flatnonzero((self.labels >= 0) & self.holds.any(axis=1))
        self.watched = (
            np.flatnonzero(useful & self.holds.any(axis=1)) if run.options.teacher_shares_target else self.held
        )
        head = self.settings.model_dump(include={"hidden", "dropout"})
        self.head = head | {
            "classes": run.options.classes,
            "width": run.method.temporal.width,
            "members": self.holds.shape[1],
        }

    def fit(self) -> Fitted:
        run, rows = self.run, np.union1d(self.train, self.watched)
        self.inputs  # noqa: B018 (a stage of its own, which every rank must enter at the same point)
        inputs = [
            self.encoder.key, self.encoder.spec, self.finish.settings, self.head, run.method.encoder.mirror, run.seed,
            self.settings.model_dump(exclude={"gate"} if self.teaching else _ABOUT_SERIES),
            self.teaching and self.teaching.key, run.films(rows), self.labels[rows].tolist(), self.holds[rows].tolist(),
            self.mentors and self.mentors.key, run.options.teacher_shares_target,
        ]  # fmt: skip
        folder = run.stages.run("recalibration", inputs, self._train, together=True)
        fit = load_fit(run, folder, self.held)
        learnt = fit.pop("weights")

        def compute(wanted: np.ndarray) -> Outputs:
            student = self._student()
            student.load_state_dict(learnt, strict=student.auxiliary is None)
            outputs = self._outputs(student, wanted)
            return outputs | {"logits": outputs["logits"].mean(dim=1)}

        definition = {"embedder": self.encoder.spec, "head": self.head, "mirror": run.method.encoder.mirror}
        fitted = Fitted(
            definition={"_target_": "monai_temporal.networks.SnapshotClassifier", **definition},
            weights={f"embedder.encoder.{name}": value for name, value in self.encoder.weights.items()} | learnt,
            finish=self.finish,
            score=compute if self.frozen else lambda wanted: cached_scores(run, folder, wanted, compute),
            **fit,
        )
        return with_training_shares(run, fitted, self.train)

    @cached_property
    def inputs(self) -> Fetch:
        if self.frozen:
            return snapshot_features(self.run, self.encoder, self.finish)
        return packed_reader(self.run, self.finish, classifier_rows(self.run))

    def _teacher_targets(self) -> torch.Tensor:
        """(rows, members, the teacher's classes), zero for a row that has no teacher."""
        teaching = self.teaching
        if teaching is None or teaching.advice is None or not self.settings.distillation:
            return torch.zeros(*self.holds.shape, self.run.options.classes)
        targets, led = torch.zeros(*self.holds.shape, teaching.advice.shape[2]), teaching.leads >= 0
        targets[teaching.leads[led]] = teaching.advice[torch.from_numpy(led)]
        return targets

    def _student(self) -> Student:
        torch.manual_seed(self.run.seed)
        embedder = None if self.frozen else self.encoder.build()
        head = RecalibrationMLP(embedder.features if embedder else self.inputs(self.train[:1]).shape[2], **self.head)
        if embedder:
            embedder.encoder.train_last(self.settings.trainable_blocks)
        else:
            head.standardise.fit(self.inputs(self.train[:: 1 + len(self.train) // 8192]).flatten(0, 1))
        apart = self.teacher.any() and not self.run.options.teacher_shares_target
        return Student(head, embedder, nn.Linear(self.head["width"], self.teacher.shape[2]) if apart else None)

    def _loss(self) -> RecalibrationLoss:
        settings, teaching = self.settings, self.teaching
        prediction = PredictionLoss(**settings.model_dump(include={"cross_entropy", "ordinal", "softness"}))
        if teaching is None:
            return RecalibrationLoss(prediction)
        alignment = None
        if settings.alignment != "none":
            labels = torch.from_numpy(teaching.labels).repeat_interleave(teaching.embeddings.shape[1])
            alignment = BankAlignment(
                settings.alignment, teaching.embeddings.flatten(0, 1), labels, self.head["classes"]
            )
        return RecalibrationLoss(prediction, alignment, weight=settings.weight, distillation=settings.distillation)

    def trainer(self, folder: Path | None) -> RecalibrationTrainer:
        run, settings = self.run, self.settings
        samples, augmented = with_copies(self.labels[self.train], settings.augment_grades)

        def fetch(picked: np.ndarray) -> Batch:
            rows = self.train[samples[picked]]
            inputs = self.inputs(rows)
            if self.frozen:
                inputs = inputs[torch.arange(len(rows)), torch.randint(inputs.shape[1], (len(rows),))]
            targets = {"labels": torch.from_numpy(self.labels[rows]), "teacher": self.teacher[rows]}
            return targets | {
                "inputs": inputs,
                "augmented": augmented[picked],
                "trains": torch.from_numpy(~self.holds[rows]),
            }

        pin, augment = run.device.type == "cuda", RandAugmentBatch(settings.augmentation)
        return RecalibrationTrainer(
            self._student(), batch_loader(len(samples), fetch, batch_size=settings.batch_size, training=True, pin=pin),
            settings, loss=self._loss(), augment=augment if settings.augmentation else None, mentors=self.mentors,
            device=run.device, seed=run.seed, name=run.title("classifier", self.fold), folder=folder,
            validate=self._validation_loss if len(self.held) else None,
        )  # fmt: skip

    def _train(self, folder: Path) -> None:
        trainer, teaching = self.trainer(folder), self.teaching
        if teaching is not None and is_writer():
            paired = np.flatnonzero(np.isin(teaching.leads, self.train) & (teaching.labels >= 0))[:128]
            if len(paired):
                PairDistanceHandler(
                    lambda: self._outputs(trainer.kept, teaching.leads[paired], quick=True)["embeddings"],
                    teaching.embeddings[paired].mean(dim=1), teaching.labels[paired], folder / "distances.json",
                ).attach(trainer)  # fmt: skip
        trainer.run()
        if is_writer():
            weights = {name: v for name, v in trainer.network.state_dict().items() if not name.startswith("auxiliary")}
            logits = self._held_out_logits(trainer.network, self.held) if len(self.held) else torch.zeros(0)
            save_fit(folder, weights, trainer.kept_epoch, logits)

    def _validation_loss(self, student: nn.Module) -> float:
        """The cross-entropy after calibration, which is how the model will be used."""
        labels = self.labels[self.watched]
        targets = np.eye(self.head["classes"])[labels] * (labels >= 0)[:, None]
        if self.run.options.teacher_shares_target:
            holders = self.holds[self.watched].argmax(axis=1)
            targets += self.settings.distillation * self.teacher.numpy()[self.watched, holders]
        logits = self._held_out_logits(student, self.watched, quick=True).numpy()
        return fit_scaling(logits, targets / targets.sum(axis=1, keepdims=True))[1]

    def _held_out_logits(self, student: nn.Module, rows: np.ndarray, **options: Any) -> torch.Tensor:
        """Each row's logits from the member that holds it out."""
        return self._outputs(student, rows, **options)["logits"][np.arange(len(rows)), self.holds[rows].argmax(axis=1)]

    def _outputs(self, student: nn.Module, rows: np.ndarray, *, quick: bool = False) -> Outputs:
        """`logits` (B, members, classes) and the first member's `embeddings`. `quick` trades exactness for speed."""

        def step(batch: Batch) -> Outputs:
            views = batch["inputs"].unbind(1) if self.frozen else [batch["inputs"] / 255]
            if not (self.frozen or quick) and self.run.method.encoder.mirror:
                views.append(views[0].flip(-1))
            embeddings, logits, _ = (torch.stack(both).mean(dim=0) for both in zip(*map(student, views), strict=True))
            return {"logits": logits.transpose(0, 1), "embeddings": embeddings[0]}

        size, device = 1024 if self.frozen else self.settings.batch_size, self.run.device
        batches = batch_loader(len(rows), lambda picked: {"inputs": self.inputs(rows[picked])}, batch_size=size)
        dtype = fast_dtype(device) if quick and not self.frozen else torch.float32
        return CollectingEvaluator(student, batches, step, device=device, dtype=dtype).collect()
