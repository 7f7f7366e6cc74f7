"""Networks over single films and over series of visits."""

from monai_temporal.networks.architecture import build_encoder
from monai_temporal.networks.attention_tcn import AttentionTCN
from monai_temporal.networks.embedder import ImageEmbedder
from monai_temporal.networks.lung_unet import LungUNet
from monai_temporal.networks.own_encoder import wrap_encoder
from monai_temporal.networks.pretrained import load_encoder
from monai_temporal.networks.recalibration import RecalibrationMLP
from monai_temporal.networks.recurrent import SeriesLSTM
from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.networks.sit import SiT
from monai_temporal.networks.snapshot import SnapshotClassifier
from monai_temporal.networks.spatial_transformer import SpatialTransformer
from monai_temporal.networks.temporal_transformer import TemporalTransformer
from monai_temporal.networks.text_guided import TextGuidedClassifier
from monai_temporal.networks.zone_features import ZoneFeatures

__all__ = [
    "AttentionTCN",
    "ImageEmbedder",
    "LungUNet",
    "RecalibrationMLP",
    "SeriesClassifier",
    "SeriesLSTM",
    "SiT",
    "SnapshotClassifier",
    "SpatialTransformer",
    "TemporalTransformer",
    "TextGuidedClassifier",
    "ZoneFeatures",
    "build_encoder",
    "load_encoder",
    "wrap_encoder",
]
