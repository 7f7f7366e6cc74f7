"""A vision transformer that drops the patches to which its class token attends least (EViT: Liang et al., 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from monai_temporal.networks.facing import FaceOneWay
from monai_temporal.networks.vit import ViTEncoder
from monai_temporal.utils.errors import InputError


class SelectTokens(nn.Module):
    """Chooses the class token, and the patches to which it attends most on average over the heads.

    Args:
        keep: the number of patches to choose.

    Shapes:
        Queries and keys (B, heads, N, C), with the class token's first, to indices (B, 1 + `keep`), in rising order.

    Example:
        >>> keys = torch.tensor([0.0, 3.0, 1.0, 2.0]).view(1, 1, 4, 1)
        >>> SelectTokens(keep=2)(torch.ones(1, 1, 4, 1), keys)
        tensor([[0, 1, 3]])
    """

    def __init__(self, keep: int) -> None:
        super().__init__()
        self.keep = keep

    def forward(self, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        scores = (query[:, :, :1].float() * key.float()).sum(dim=3) / key.shape[3] ** 0.5
        attention = scores.softmax(dim=2).mean(dim=1)
        patches = 1 + attention[:, 1:].topk(self.keep, dim=1).indices.sort(dim=1).values
        class_token = torch.zeros_like(patches[:, :1])
        return torch.cat([class_token, patches], dim=1)


class PutBack(nn.Module):
    """Returns kept tokens to their places, and fills every other place with the mean of the kept patches.

    Args:
        patches: the number of patches in an image.

    Shapes:
        Tokens (B, N, C), with the class token first, and their places (B, N), to (B, 1 + `patches`, C).

    Example:
        >>> tokens = torch.tensor([9.0, 1.0, 3.0]).view(1, 3, 1)
        >>> PutBack(patches=3)(tokens, torch.tensor([[0, 1, 3]])).flatten()
        tensor([9., 1., 2., 3.])
    """

    def __init__(self, patches: int) -> None:
        super().__init__()
        self.patches = patches

    def forward(self, tokens: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        mean = tokens[:, 1:].mean(dim=1, keepdim=True)
        everywhere = mean.expand(-1, 1 + self.patches, -1)
        return everywhere.scatter(1, places[:, :, None].expand_as(tokens), tokens)


class PrunedViTEncoder(ViTEncoder):
    """A :class:`ViTEncoder` whose blocks pass on fewer and fewer patches, and which reads a mirror image alike.

    In its grid, the place of a dropped patch holds the mean of those that were kept. In evaluation mode it first turns
    each image by :class:`FaceOneWay`, which costs next to nothing where averaging both ways round would cost a pass.

    Args:
        keep: for each block, how many patches it passes on.
        options: the arguments of :class:`ViTEncoder`.

    Example:
        >>> encoder = PrunedViTEncoder(keep=[4, 2], size=(16, 24), patch=8, width=8, depth=2, heads=2, hidden=16)
        >>> summary, grid = encoder(torch.zeros(2, 1, 16, 24))
        >>> grid.shape
        torch.Size([2, 8, 2, 3])
    """

    def __init__(self, *, keep: Sequence[int], **options: Any) -> None:
        super().__init__(**options)
        counts = [self.rows * self.columns, *keep]
        if len(keep) != len(self.blocks) or counts != sorted(counts, reverse=True) or counts[-1] < 1:
            raise InputError(
                f"keep: expected {len(self.blocks)} numbers that never rise, from {counts[0]} to 1, got {list(keep)}"
            )
        self.selections = nn.ModuleList(SelectTokens(count) for count in keep)
        self.facing = FaceOneWay(self.rows, self.columns)
        self.put_back = PutBack(self.rows * self.columns)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        turned = self.facing(images)
        tokens = self.stem(self.normalise(torch.where(turned, images.flip(-1), images)))
        grid = torch.arange(1, tokens.shape[1], device=tokens.device).view(1, 1, self.rows, self.columns)
        places = torch.where(turned, grid.flip(-1), grid).flatten(1)
        places = torch.cat([torch.zeros_like(places[:, :1]), places], dim=1)  # the class token comes first
        for block, select in zip(self.blocks, self.selections):  # noqa: B905 - TorchScript has no `strict`
            query, key, value = block.project(tokens)  # type: ignore[operator]
            if select.keep < tokens.shape[1] - 1:
                chosen = select(query, key)
                places = places.gather(1, chosen)
                film = torch.arange(tokens.shape[0], device=tokens.device)[:, None]
                tokens = tokens[film, chosen]
                query = query.transpose(1, 2)[film, chosen].transpose(1, 2)
            tokens = block.add_mlp(block.add_attention(tokens, query, key, value))  # type: ignore[operator]
        tokens = self.norm(tokens)
        return tokens[:, 0], self.as_grid(self.put_back(tokens, places))
