"""KL grading with a ViT and BERT, in two forms that keep a knee's own text out of its prediction."""

# No `from __future__ import annotations`: TorchScript can't read a buffer's annotation as text.
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from monai_temporal.networks.hub import load_hub_model, load_tokenizer
from monai_temporal.networks.snapshot import SingleFilmNetwork


@torch.no_grad()
def embed_texts(texts: Sequence[str], model: str) -> torch.Tensor:
    """The [CLS] vectors (len(texts), width) that a BERT, named by hub id or folder, gives the texts."""
    bert = load_hub_model(model)
    tokens = load_tokenizer(model)(list(texts), padding=True, truncation=True, return_tensors="pt")
    return bert(**tokens).last_hidden_state[:, 0]


class TokenEncoder(nn.Module):
    """A transformer encoder and a projection head: tokens (B, N, inputs) to one vector (B, width)."""

    def __init__(self, inputs: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        options: dict[str, Any] = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, heads, 4 * width, **options) for _ in range(layers))
        )
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.project(self.layers(self.embed(tokens))[:, 0])


class TextGuidedClassifier(SingleFilmNetwork):
    """Grades a knee from its patch tokens and the vectors of the grades' descriptions, which it stores.

    A knee's description is its label. So `grades`, which pick each knee's text, are read in training mode alone.

    Args:
        form: ``fusion`` is the paper's: an MLP on the joined image and text vectors, with a learned "no text" vector
            wherever the text is withheld. ``descriptions`` scores the image against every description with one MLP.
            ``plain`` has the same image branch and no text.
        text_dropout: in fusion, the share of training knees whose text is withheld.
    """

    texts: torch.Tensor

    def __init__(
        self,
        embedder: Mapping[str, Any],
        *,
        form: str = "descriptions",
        classes: int = 5,
        text_width: int = 768,
        width: int = 768,
        layers: int = 12,
        heads: int = 12,
        text_dropout: float = 0.5,
        mirror: bool = False,
    ) -> None:
        super().__init__(embedder, mirror)
        self.form, self.text_dropout = form, text_dropout
        self.register_buffer("texts", torch.zeros(classes, text_width))
        self.image_encoder = TokenEncoder(self.embedder.encoder.channels, width, layers, heads)
        self.text_encoder = TokenEncoder(text_width, width, layers, heads)
        self.no_text = nn.Parameter(torch.zeros(width))
        inputs, outputs = (3 * width, 1) if form == "descriptions" else (2 * width, classes)
        self.mlp = nn.Sequential(
            nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width // 2), nn.GELU(), nn.Linear(width // 2, outputs)
        )

    def set_texts(self, vectors: torch.Tensor) -> None:
        """Store the descriptions' vectors, centred and scaled: BERT's vectors of similar sentences nearly coincide."""
        centred = vectors - vectors.mean(dim=0)
        self.texts.copy_(centred / centred.std())

    def classify(self, films: torch.Tensor) -> torch.Tensor:
        image = self._encode_image(films)
        if self.form != "descriptions":
            return self.mlp(torch.cat([image, self.no_text.expand_as(image)], dim=1))
        pairs = torch.broadcast_tensors(image[:, None], self.text_encoder(self.texts[:, None])[None])
        return self.mlp(torch.cat([pairs[0], pairs[1], pairs[0] * pairs[1]], dim=2)).squeeze(2)

    def forward(self, films: torch.Tensor, grades: torch.Tensor | None = None) -> torch.Tensor:
        if not self.training:
            return self.predict(films)
        if grades is None or self.form != "fusion":
            return self.classify(films)
        withheld = torch.rand(len(films), 1, device=films.device) < self.text_dropout
        text = torch.where(withheld, self.no_text, self.text_encoder(self.texts[:, None])[grades])
        return self.mlp(torch.cat([self._encode_image(films), text], dim=1))

    def _encode_image(self, films: torch.Tensor) -> torch.Tensor:
        summary, grid = self.embedder.encoder(self.embedder.view(films))
        return self.image_encoder(torch.cat([summary[:, None], grid.flatten(2).transpose(1, 2)], dim=1))
