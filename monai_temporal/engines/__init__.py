"""Ignite engines, on MONAI's, for each stage."""

from monai_temporal.engines.evaluator import CollectingEvaluator
from monai_temporal.engines.pretraining import SiTTrainer
from monai_temporal.engines.recalibration import RecalibrationTrainer
from monai_temporal.engines.schedule import EncoderSchedule, Schedule, preset_optimizer
from monai_temporal.engines.temporal import TemporalTrainer
from monai_temporal.engines.text import TextTrainer
from monai_temporal.engines.trainer import StageTrainer

__all__ = [
    "CollectingEvaluator",
    "EncoderSchedule",
    "RecalibrationTrainer",
    "Schedule",
    "SiTTrainer",
    "StageTrainer",
    "TemporalTrainer",
    "TextTrainer",
    "preset_optimizer",
]
