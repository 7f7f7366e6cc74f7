"""The pretraining loss (Konwer et al., CVPR 2022, equations 7 to 9)."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.utils.ranks import whole_batch


class NTXentLoss(nn.Module):
    """Equation 8, for the projections `first` and `second` (B, C) of two views of B images.

    Other images of the same patient, told by `patients` (B,), are neither positives nor negatives. Under ``torchrun``
    the negatives come from every rank.

    Args:
        temperature: divides the cosine similarities.

    Example:
        >>> projections = torch.eye(2)
        >>> NTXentLoss()(projections, projections)
        tensor(0.2395)
    """

    def __init__(self, temperature: float = 0.5) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, first: torch.Tensor, second: torch.Tensor, patients: torch.Tensor | None = None) -> torch.Tensor:
        both = torch.cat([whole_batch(first.float()), whole_batch(second.float())])
        views = F.normalize(both, dim=1)
        images = len(views) // 2
        rows = torch.arange(len(views), device=views.device)
        partners = rows.roll(images)  # the row of each image's other view
        owners = rows[:images] if patients is None else whole_batch(patients)
        owners = owners.repeat(2)
        ignored = (owners[:, None] == owners) & (partners[:, None] != rows)
        with torch.autocast(views.device.type, enabled=False):
            similarity = views @ views.T / self.temperature
        return F.cross_entropy(similarity.masked_fill(ignored, -torch.inf), partners)


class SiTLoss(nn.Module):
    """Equation 9: the weighted sum of the mean L1 error of the restored images (equation 7) and :class:`NTXentLoss`.

    Args:
        reconstruction: the weight of the L1 error.
        contrast: the weight of the contrastive loss.
        temperature: that of :class:`NTXentLoss`.

    Shapes:
        `restored` and `originals` (2B, 1, H, W) and `projections` (2B, C) hold all first views, then all second ones.
        `patients` (B,) is as for :class:`NTXentLoss`.

    Example:
        >>> restored = torch.zeros(4, 1, 8, 8)
        >>> SiTLoss()(restored, restored + 1, projections=torch.eye(2).repeat(2, 1))
        tensor(1.2395)
    """

    def __init__(self, *, reconstruction: float = 1.0, contrast: float = 1.0, temperature: float = 0.5) -> None:
        super().__init__()
        self.reconstruction = reconstruction
        self.contrast = contrast
        self.nt_xent = NTXentLoss(temperature)

    def forward(
        self,
        restored: torch.Tensor,
        originals: torch.Tensor,
        projections: torch.Tensor,
        patients: torch.Tensor | None = None,
    ) -> torch.Tensor:
        first, second = projections.chunk(2)
        error = F.l1_loss(restored.float(), originals)
        return self.reconstruction * error + self.contrast * self.nt_xent(first, second, patients)
