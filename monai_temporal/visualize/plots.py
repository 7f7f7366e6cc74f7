"""The report's plots. Each is a Matplotlib figure that belongs to no window."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image
from sklearn.calibration import calibration_curve
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from monai_temporal.metrics.scores import Predictions

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""For each curve's name, whether each row is positive, and its probability."""


def roc_plot(curves: Curves) -> Figure:
    """Sensitivity against 1 - specificity.

    Args:
        curves: by name, whether each row is positive (N,), and its probability (N,).

    Example:
        >>> curves = {"film": (np.array([False, True, True]), np.array([0.2, 0.6, 0.9]))}
        >>> roc_plot(curves).axes[0].get_ylabel()
        'sensitivity'
    """
    figure, axes = _unit_square("1 - specificity", "sensitivity", diagonal=True)
    for name, (positive, risk) in curves.items():
        false_positive_rate, sensitivity, _ = roc_curve(positive, risk)
        axes.plot(false_positive_rate, sensitivity, label=name)
    axes.legend(frameon=False, loc="lower right")
    return figure


def precision_recall_plot(curves: Curves) -> Figure:
    """Precision against recall, with a dotted line at the prevalence.

    Args:
        curves: by name, whether each row is positive (N,), and its probability (N,).

    Example:
        >>> curves = {"film": (np.array([False, True, True]), np.array([0.2, 0.6, 0.9]))}
        >>> precision_recall_plot(curves).axes[0].get_ylabel()
        'precision'
    """
    figure, axes = _unit_square("recall", "precision")
    for name, (positive, risk) in curves.items():
        precision, recall, _ = precision_recall_curve(positive, risk)
        (line,) = axes.step(recall, precision, where="post", label=name)
        axes.axhline(positive.mean(), color=line.get_color(), linestyle=":", linewidth=0.8)
    axes.legend(frameon=False)
    return figure


def calibration_plot(curves: Curves) -> Figure:
    """The observed share of positives against the predicted probability, in 3 to 10 equally full bins.

    Args:
        curves: by name, whether each row is positive (N,), and its probability (N,).

    Example:
        >>> curves = {"film": (np.array([False, True, True]), np.array([0.2, 0.6, 0.9]))}
        >>> calibration_plot(curves).axes[0].lines[-1].get_ydata().tolist()
        [0.0, 1.0, 1.0]
    """
    figure, axes = _unit_square("predicted probability", "observed share", diagonal=True)
    for name, (positive, risk) in curves.items():
        bins = int(np.clip(len(risk) // 40, 3, 10))
        observed, predicted = calibration_curve(positive, risk.clip(0, 1), n_bins=bins, strategy="quantile")
        axes.plot(predicted, observed, marker="o", markersize=4, label=name)
    axes.legend(frameon=False, loc="upper left")
    return figure


def confusion_plot(predictions: Predictions, names: Sequence[str]) -> Figure:
    """The count of each label and prediction, shaded by its share of that label.

    Args:
        predictions: their `labels` (N,) and `decisions` (N,) are counted.
        names: of the classes, in order.

    Example:
        >>> labels = np.array([0, 1, 1])
        >>> predictions = Predictions(labels, np.eye(2)[labels], decisions=labels, patients=np.arange(3))
        >>> [cell.get_text() for cell in confusion_plot(predictions, ["no", "yes"]).axes[0].texts]
        ['1', '0', '0', '2']
    """
    figure, axes = _canvas("prediction", "label")
    counts = confusion_matrix(predictions.labels, predictions.decisions, labels=range(len(names)))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, count, ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names)
    return figure


def tsne_plot(embeddings: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Figure:
    """Embeddings in two dimensions by t-SNE, coloured by class.

    Args:
        embeddings: (N, C).
        labels: each row's class (N,), counted from 0.
        names: of the classes, in order.

    Example:
        >>> figure = tsne_plot(np.eye(6), np.array([0, 0, 0, 1, 1, 1]), ["no", "yes"])
        >>> len(figure.axes[0].collections)
        2
    """
    figure, axes = _canvas("", "")
    perplexity = min(30, (len(labels) - 1) / 3)
    points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(embeddings)
    for label, name in enumerate(names):
        axes.scatter(points[labels == label, 0], points[labels == label, 1], s=14, alpha=0.75, linewidths=0, label=name)
    axes.set(xticks=[], yticks=[])
    figure.legend(frameon=False, loc="outside lower center", ncols=len(names), columnspacing=0.4, handletextpad=0)
    return figure


def distance_plot(epochs: Mapping[str, Mapping[str, float]]) -> Figure:
    """The mean distances between embeddings over a training.

    Args:
        epochs: by epoch, the mean distance for each kind of pair, as `PairDistanceHandler` writes them.

    Example:
        >>> figure = distance_plot({"1": {"own series": 2.0}, "2": {"own series": 1.5}})
        >>> figure.axes[0].lines[0].get_label()
        'own series'
    """
    figure, axes = _canvas("epoch", "mean distance")
    numbers = [int(epoch) for epoch in epochs]
    means = list(epochs.values())
    for kind in means[0]:
        distances = [of_epoch[kind] for of_epoch in means]
        axes.plot(numbers, distances, marker=".", label=kind)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def attention_plot(attention: np.ndarray) -> Figure:
    """Mean attention on each visit, for the commonest lengths of series.

    Args:
        attention: (N, T), zero past the end of each series.

    Example:
        >>> attention_plot(np.array([[0.4, 0.6, 0.0]])).axes[0].lines[0].get_label()
        '2 visits (1)'
    """
    figure, axes = _canvas("visit", "mean attention")
    padding = (attention[:, ::-1] > 0).argmax(axis=1)
    lengths = attention.shape[1] - padding
    distinct, counts = np.unique(lengths, return_counts=True)
    commonest_first = distinct[np.argsort(-counts, kind="stable")]
    for length in np.sort(commonest_first[: len(COLOURS)]):
        members = attention[lengths == length, :length]
        axes.plot(np.arange(length) + 1, members.mean(axis=0), marker="o", label=f"{length} visits ({len(members)})")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize="small")
    return figure


def text_plot(vectors: np.ndarray, names: Sequence[str]) -> Figure:
    """The embeddings of the grades' descriptions, on their first two principal components.

    Args:
        vectors: (K, C).
        names: the K points' labels.

    Example:
        >>> text_plot(np.eye(3), ["KL 0", "KL 1", "KL 2"]).axes[0].get_xlabel()
        'component 1 (50%)'
    """
    pca = PCA(2).fit(vectors)
    first, second = pca.explained_variance_ratio_
    figure, axes = _canvas(f"component 1 ({first:.0%})", f"component 2 ({second:.0%})")
    for point, name in zip(pca.transform(vectors), names, strict=True):
        axes.scatter(*point)
        axes.annotate(name, point, xytext=(5, 5), textcoords="offset points")
    axes.margins(0.2)
    return figure


def data_uri(picture: Figure | Image.Image) -> str:
    """A picture as the `src` of an image in a self-contained page.

    Args:
        picture: a figure, which becomes SVG, or an image, which becomes JPEG.

    Example:
        >>> data_uri(Image.new("L", (8, 8)))[:23]
        'data:image/jpeg;base64,'
    """
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        kind = "svg+xml"
        with mpl.rc_context({"svg.hashsalt": "0"}):
            picture.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    else:
        kind = "jpeg"
        picture.save(buffer, format="jpeg", quality=88)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return f"data:image/{kind};base64,{encoded}"


def _canvas(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.set_prop_cycle(color=COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _unit_square(x: str, y: str, *, diagonal: bool = False) -> tuple[Figure, Axes]:
    figure, axes = _canvas(x, y)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    if diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":", linewidth=0.8)
    return figure, axes
