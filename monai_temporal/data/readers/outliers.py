"""The range of a film's own values, without a label or marker that was burnt in far outside them."""

from __future__ import annotations

import numpy as np

_MOST_OUTLIERS = 0.02  # The share of the pixels, at either end, that can be left out.
# Distances beyond the bulk of the film's values, in widths of that bulk.
_OWN = 0.5
_FAR = 2
_EDGE = 2  # Pixels around a label that smoothing or compression mixes with it.


def sample(values: np.ndarray) -> np.ndarray:
    """About 10,000 values from all over a picture, as float64.

    Args:
        values: its pixels, flat.
    """
    positions = np.linspace(0, values.size - 1, min(values.size, 10_007))
    return values[positions.astype(np.intp)].astype(np.float64)


def own_range(values: np.ndarray, inside: np.ndarray | None = None) -> tuple[float, float]:
    """The lowest and the highest value, but for a few that lie far from all the others.

    Args:
        values: (H, W) stored values.
        inside: (H, W), false for padding.
    """
    film = values.ravel() if inside is None else values[inside]
    whole = float(film.min()), float(film.max())
    low, high = np.quantile(sample(film), [_MOST_OUTLIERS, 1 - _MOST_OUTLIERS])
    width = high - low
    if not width or (low - _FAR * width <= whole[0] and whole[1] <= high + _FAR * width):
        return whole

    from scipy.ndimage import maximum_filter

    inside = np.ones(values.shape, bool) if inside is None else inside
    far = inside & ((values < low - _FAR * width) | (values > high + _FAR * width))
    rest = values[inside & ~maximum_filter(far, size=2 * _EDGE + 1)]
    own = rest[(rest >= low - _OWN * width) & (rest <= high + _OWN * width)]
    is_a_tail = rest.size - own.size > far.sum()  # The film's own values thin out gradually, and leave no gap.
    if is_a_tail or own.size < film.size / 2 or own.min() == own.max():
        return whole
    return float(own.min()), float(own.max())
