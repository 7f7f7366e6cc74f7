"""Every option of a training run. A bundle's ``presets.yaml`` gives the method's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from monai_temporal.cohort.preparation import PreparationSettings, Share
from monai_temporal.cohort.reading import Table, TableOptions
from monai_temporal.data.tables.question import Question, QuestionOptions
from monai_temporal.engines.schedule import EncoderSchedule, Schedule
from monai_temporal.losses.recalibration import Alignment
from monai_temporal.networks.series_classifier import SeriesNetwork
from monai_temporal.targets import Multiclass, Target
from monai_temporal.transforms.finish import Registration
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.settings import Listed, Location, Settings

_ABOUT_TEACHER = ("alignment", "distillation")


class EncoderSettings(Settings):
    """The section ``encoder``."""

    name: str
    """chest-resnet-18; a `transformers` vision model by hub id or folder; a trained bundle; tiny-vit or tiny-resnet."""
    size: tuple[PositiveInt, PositiveInt] = (224, 224)
    """The rows and columns that it sees."""
    field: float = Field(default=1.0, gt=0, le=1)
    """The central share of the square's height that it sees."""
    grid: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """Rows and columns of regional means to add to its summary token."""
    blocks: PositiveInt | None = None
    """Keep only so many of a ViT's first blocks, which makes it smaller and faster. None keeps all."""
    drop_path: Share = 0.0
    """Stochastic depth, for a ViT that is fine-tuned."""
    mirror: bool = False
    """Average each prediction with that for the mirror image."""


class PretrainingSettings(EncoderSchedule):
    objective: Literal["sit", "order"] = "sit"
    """SiT restores corrupted films. `order` tells the time between two films of a series, and predicts the later."""
    min_images: PositiveInt = 200
    """With fewer images of never-scored patients, pretraining and the histogram reference are fitted in each fold."""


class TemporalSettings(Schedule):
    network: SeriesNetwork = "tcn"
    """The network over visits."""
    encoder: str = "microsoft/resnet-18"
    """The frozen encoder of the zones."""
    zone_size: int = Field(default=128, ge=32)
    """The side to which each zone is resized."""
    width: int = Field(default=512, gt=0, multiple_of=8)
    """The length of a series' embedding, and so of a snapshot's."""
    dropout: Share = 0.0
    """On the zones' features."""
    timed: bool = False
    """Give the network the days between visits, where the table has days and not ranks."""
    pace: bool = False
    """Let the teacher weigh how fast a series moves along the direction in which the cohort's films change."""
    registration: Registration = "none"
    """How to move later visits onto the first."""
    drop_visits: Share = 0.0
    """The chance that a later visit is left out of a training step."""
    most_visits: PositiveInt | None = None
    """The most visits of a series in a training step."""
    history: bool = True
    """Also train a model that predicts from a patient's visits so far."""
    control: Literal["none", "zeros", "untrained", "shuffled", "one_visit"] = "none"
    """Take the series' information away, to see what the method gains without it."""


class Augmented(Settings):
    augmentation: NonNegativeFloat = 1.0
    """The strength of the changes of pose and exposure, when training on images."""
    degradation: float = Field(default=0.0, ge=0, le=1, exclude_if=lambda share: share == 0)
    """For knees: the share of augmented films that are first degraded. At zero it is no part of a stage's key."""
    augment_grades: tuple[NonNegativeInt, ...] | None = None
    """Augment only copies of these classes, until they are as common as the largest. None augments every film."""


class RecalibrationSettings(EncoderSchedule, Augmented):
    hidden: NonNegativeInt = 512
    """The width of the MLP's hidden layer. Zero makes it linear."""
    dropout: Share = 0.0
    """On the encoder's features."""
    inner_folds: int = Field(default=5, ge=2)
    """The parts of the training patients for validation, and for cross-fitting the teacher."""
    cross_entropy: NonNegativeFloat = 1.0
    """The weight of the cross-entropy."""
    ordinal: NonNegativeFloat = 0.0
    """The weight of the ordinal loss."""
    softness: Share = 0.0
    """The factor by which the cross-entropy's target falls with each grade away from the label."""
    alignment: Alignment = "none"
    """The loss between snapshots' embeddings and the bank of series' embeddings."""
    weight: NonNegativeFloat = 0.5
    """The weight of the alignment."""
    distillation: NonNegativeFloat = 0.0
    """The weight of what the teacher, seeing a patient's own series, says about their first film."""
    gate: bool = False
    """Use the teacher only in folds where later visits add to the first (p < 0.05) and it beats the snapshot."""
    later_films: bool = True
    """Let every film of the training patients teach, through its own label and its `--film_labels`."""
    order: bool = False
    """On a frozen encoder, let every series teach through the order and the gaps of its films."""
    mentors: Annotated[tuple[str, ...], Listed] = ()
    """Trained bundles whose mean prediction a fine-tuned model also learns."""

    @model_validator(mode="after")
    def _mentors_see_images(self) -> Self:
        if self.mentors and self.trainable_blocks == 0:
            raise ValueError("--recalibration#mentors needs an encoder that is fine-tuned, and this one is frozen")
        return self

    @property
    def frozen(self) -> bool:
        """Whether the encoder stays as it is, so that its features are computed once."""
        return self.trainable_blocks == 0

    @property
    def has_teacher(self) -> bool:
        """Whether a temporal network is trained on the zones of the series."""
        return self.alignment != "none" or self.distillation > 0


class TextSettings(Schedule, Augmented):
    form: Literal["none", "plain", "fusion", "descriptions"] = "none"
    """How the grades' descriptions are used. None is no text stage; plain is its image branch alone."""
    model: str = "google-bert/bert-base-uncased"
    """BERT, by hub id or folder. `random` takes random vectors in its place."""
    descriptions: tuple[str, ...] = ()
    """One for each grade."""
    width: PositiveInt = 768
    """Of the two transformer encoders."""
    layers: PositiveInt = 12
    """Of each transformer encoder."""
    heads: PositiveInt = 12
    """Of their attention."""
    text_dropout: float = Field(default=0.5, gt=0, le=1)
    """In fusion, the share of training knees whose text is withheld."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"--text#width must be a multiple of --text#heads, got {self.width} and {self.heads}")
        return self


class Method(Settings):
    """A preset with a user's changes: everything about how a model is made, but its own parts."""

    preparation: PreparationSettings
    encoder: EncoderSettings
    pretraining: PretrainingSettings
    temporal: TemporalSettings = TemporalSettings()
    recalibration: RecalibrationSettings
    text: TextSettings = TextSettings()

    def check(self, task: Target, temporal_target: str | None) -> None:
        """Refuse a method that doesn't go with the `task`, or with a `temporal_target`."""
        needing_classes = {
            "the text stage": self.text.form != "none",
            "--recalibration#augment_grades": self.recalibration.augment_grades is not None,
            "--recalibration#mentors": bool(self.recalibration.mentors),
            "conditional_mmd": self.recalibration.alignment == "conditional_mmd",
        }
        for name, is_used in needing_classes.items():
            if is_used and not isinstance(task, Multiclass):
                raise InputError(f"{name} needs classes, so it can't go with --task {task.kind}")
        if task.mirror_signs and self.encoder.mirror and self.recalibration.frozen:
            raise InputError(
                "this task tells left from right, so with a frozen encoder it needs --encoder#mirror false"
            )
        if self.text.form != "none" and len(self.text.descriptions) != task.outputs:
            raise InputError(f"--text#descriptions: expected {task.outputs}, got {len(self.text.descriptions)}")
        if self.recalibration.alignment == "conditional_mmd" and temporal_target:
            raise InputError("conditional_mmd matches the target's classes, so it can't go with --temporal_target")

    def changed(self, **sections: Mapping[str, Any]) -> Method:
        return Method.parse(merged(self.model_dump(), sections))

    def without_series(self) -> Method:
        """The same model, taught by first films alone."""
        return self._on_first_films().without_teacher()

    def with_teacher(self) -> Method:
        return self.changed(recalibration={"distillation": 2})

    def without_teacher(self) -> Method:
        return self.changed(recalibration={"alignment": "none", "distillation": 0})

    def with_control(self) -> Method:
        """The same losses with no knowledge of later visits: a teacher that sees one, or else a bank of zeros."""
        control = "one_visit" if self.recalibration.distillation else "zeros"
        return self._on_first_films().changed(temporal={"control": control}, recalibration={"gate": False})

    def _on_first_films(self) -> Method:
        pretraining = {"epochs": 0} if self.pretraining.objective == "order" else {}
        return self.changed(pretraining=pretraining, recalibration={"later_films": False, "order": False})


class RunOptions(TableOptions, QuestionOptions):
    """The plain options of ``pipeline.yaml``, which explains each."""

    bundle_root: Location
    anatomy: Any
    task: Any = None
    manifest: Table
    output_dir: Location
    target: str
    preset: str
    folds: int | None = Field(ge=2)
    seed: int = Field(ge=0, lt=2**31)
    score: Literal["test", "val"]
    pretrain_manifest: Table | None
    temporal_manifest: Table | None
    temporal_target: str | None
    device: str
    work_dir: Location | None
    half_weights: bool
    preparation: dict[str, Any] = Field(default_factory=dict)
    encoder: dict[str, Any] = Field(default_factory=dict)
    pretraining: dict[str, Any] = Field(default_factory=dict)
    temporal: dict[str, Any] = Field(default_factory=dict)
    recalibration: dict[str, Any] = Field(default_factory=dict)
    text: dict[str, Any] = Field(default_factory=dict)

    def question(self, task: Target) -> Question:
        """What these options ask. Where they are silent, the `task`'s own question holds."""
        given = self.model_dump(include=set(QuestionOptions.model_fields), exclude_defaults=True)
        given["top_grade"] = None  # Each training takes it from its own table.
        if "covariates" in given:
            given["categorical"] = None
        if "horizons" in given:
            given["time_unit"] = None
        return Question.parse(task.question.model_dump() | given)

    def method(self, presets: Mapping[str, Any]) -> Method:
        """The chosen preset with these options' changes.

        A table for pretraining asks for at least one epoch of it, and any option of the teacher asks for a teacher.
        """
        if self.preset not in presets:
            raise InputError(f"--preset: expected one of {', '.join(presets)}, got {self.preset!r}")
        changes = {section: getattr(self, section) for section in Method.model_fields}
        method = Method.parse(merged(presets[self.preset], changes))
        if self.pretrain_manifest is not None and not method.pretraining.epochs and "epochs" not in self.pretraining:
            method = method.changed(pretraining={"epochs": 1})
        is_unsettled = not method.recalibration.has_teacher and self.recalibration.keys().isdisjoint(_ABOUT_TEACHER)
        has_table_or_target = self.temporal_manifest is not None or self.temporal_target is not None
        if is_unsettled and (has_table_or_target or self.temporal.keys() - {"history", "width"}):
            method = method.with_teacher()
        return method


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Sections of settings, with those in `changes` replaced."""
    return {name: {**base.get(name, {}), **changes.get(name, {})} for name in {*base, *changes}}
