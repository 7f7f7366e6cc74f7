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
    """The [CLS] vectors (len(texts), width) that a BERT gives the texts.

    Args:
        texts: a description of each grade.
        model: the BERT's hub id or folder.
    """
    bert = load_hub_model(model)
    tokenizer = load_tokenizer(model)
    tokens = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
    return bert(**tokens).last_hidden_state[:, 0]


class TokenEncoder(nn.Module):
    """A transformer encoder and a projection head: tokens (B, N, inputs) to one vector (B, width).

    Args:
        inputs: the length of a token. The first token is the one that is read out.
        width: the length of the transformer's states, and of the result.
        layers: the number of transformer layers.
        heads: the number of attention heads, which divides `width`.

    Example:
        >>> TokenEncoder(6, 8, layers=1, heads=2)(torch.zeros(2, 5, 6)).shape
        torch.Size([2, 8])
    """

    def __init__(self, inputs: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.layers = nn.Sequential()
        for _ in range(layers):
            self.layers.append(
                nn.TransformerEncoderLayer(
                    width, heads, 4 * width, activation="gelu", batch_first=True, norm_first=True
                )
            )
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states = self.layers(self.embed(tokens))
        return self.project(states[:, 0])


class TextGuidedClassifier(SingleFilmNetwork):
    """Grades a knee from its patch tokens and the vectors of the grades' descriptions, which it stores.

    A knee's description is its label. So `grades`, which pick each knee's text, are read in training mode alone.

    Args:
        embedder: the arguments of :class:`ImageEmbedder`.
        form: ``fusion`` is the paper's: an MLP on the joined image and text vectors, with a learned "no text" vector
            wherever the text is withheld. ``descriptions`` scores the image against every description with one MLP.
            ``plain`` has the same image branch and no text.
        classes: the number of grades, each with one description.
        text_width: the length of a description's vector.
        width: the length of the states in the image's and the text's transformer.
        layers: the number of layers in each transformer.
        heads: their number of attention heads, which divides `width`.
        text_dropout: in fusion, the share of training knees whose text is withheld.
        mirror: average each prediction with that for the mirror image.

    Shapes:
        Prepared knees (B, 1, S, S) in [0, 1], and in training their grades (B,), to logits (B, classes).

    Example:
        >>> from monai_temporal.networks.pretrained import TINY
        >>> embedder = {"architecture": TINY["tiny-vit"], "size": (16, 16)}
        >>> network = TextGuidedClassifier(embedder, text_width=5, width=8, layers=1, heads=2)
        >>> network.set_texts(torch.eye(5))
        >>> network.eval()(torch.zeros(2, 1, 16, 16)).shape
        torch.Size([2, 5])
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
        self.form = form
        self.text_dropout = text_dropout
        self.register_buffer("texts", torch.zeros(classes, text_width))
        self.image_encoder = TokenEncoder(self.embedder.encoder.channels, width, layers, heads)
        self.text_encoder = TokenEncoder(text_width, width, layers, heads)
        self.no_text = nn.Parameter(torch.zeros(width))
        if form == "descriptions":
            inputs = 3 * width  # the image, one description, and their product
            outputs = 1
        else:
            inputs = 2 * width
            outputs = classes
        self.mlp = nn.Sequential(
            nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width // 2), nn.GELU(), nn.Linear(width // 2, outputs)
        )

    def set_texts(self, vectors: torch.Tensor) -> None:
        """Store the descriptions' vectors, centred and scaled: BERT's vectors of similar sentences nearly coincide.

        Args:
            vectors: (classes, text_width), as :func:`embed_texts` gives them.
        """
        centred = vectors - vectors.mean(dim=0)
        self.texts.copy_(centred / centred.std())

    def classify(self, films: torch.Tensor) -> torch.Tensor:
        image = self._encode_image(films)
        if self.form != "descriptions":
            return self.mlp(torch.cat([image, self.no_text.expand_as(image)], dim=1))
        images, texts = torch.broadcast_tensors(image[:, None], self._encode_texts()[None])
        pairs = torch.cat([images, texts, images * texts], dim=2)
        return self.mlp(pairs).squeeze(2)

    def forward(self, films: torch.Tensor, grades: torch.Tensor | None = None) -> torch.Tensor:
        if not self.training:
            return self.predict(films)
        if grades is None or self.form != "fusion":
            return self.classify(films)
        withheld = torch.rand(len(films), 1, device=films.device) < self.text_dropout
        text = torch.where(withheld, self.no_text, self._encode_texts()[grades])
        image = self._encode_image(films)
        return self.mlp(torch.cat([image, text], dim=1))

    def _encode_texts(self) -> torch.Tensor:
        return self.text_encoder(self.texts[:, None])

    def _encode_image(self, films: torch.Tensor) -> torch.Tensor:
        summary, grid = self.embedder.encoder(self.embedder.view(films))
        tokens = torch.cat([summary[:, None], grid.flatten(2).transpose(1, 2)], dim=1)
        return self.image_encoder(tokens)
