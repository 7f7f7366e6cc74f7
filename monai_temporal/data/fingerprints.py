"""Recognise a film after it has been compressed, resized, mirrored or given another window.

Films of different patients share their outline and differ in detail. So a fingerprint describes the detail alone, by
the signs of fixed random projections (Charikar, STOC 2002), and copies are films whose signs nearly all agree.

Trained bundles store fingerprints, so the way in which one is computed is part of the bundle format.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, atomic_path

BYTES = 64
MOST_DIFFERENT_BITS = 96
"""How many of their 512 bits two copies may differ in. Unrelated films differ in about 250."""

_SIDE = 32
_FAINTEST_DETAIL = 0.3  # in grey levels; rounding to bytes leaves about this much in a flat area
_BANDS = 256
_BAND_BITS = 20
_MIRROR = np.repeat(np.array([0, 255], np.uint8), BYTES // 2)


def fingerprint(pixels: np.ndarray) -> str:
    """A film as 128 hexadecimal digits. A blank one gives no digits.

    A mirror image has the same first half, and the opposite bits in the second.

    Args:
        pixels: uint8 (H, W), with sides of 32 or more.

    Example:
        >>> films = np.random.default_rng(0).integers(0, 256, (2, 64, 64), dtype=np.uint8)
        >>> len(fingerprint(films[0]))
        128
    """
    small = Image.fromarray(pixels.astype(np.float32)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    # The mixed derivative is blind to gradients and to straight borders, which unrelated films share.
    detail = np.diff(np.diff(np.asarray(small, np.float64), axis=0), axis=1)
    if np.abs(detail).max() < _FAINTEST_DETAIL:
        return ""
    # A window multiplies the local contrast, so dividing by that undoes it.
    detail /= np.sqrt(gaussian_filter(detail**2, sigma=1) + _FAINTEST_DETAIL**2)
    signs = _projections() @ detail.ravel() > 0
    return np.packbits(signs).tobytes().hex()


def copies(first: Iterable[str], second: Iterable[str]) -> np.ndarray:
    """The pairs (K, 2) of a position in `first` and one in `second` whose fingerprints are of the same film.

    Only fingerprints that agree in a whole band of bits are compared (Indyk and Motwani, STOC 1998). That misses one in
    twenty pairs at the limit, and hardly any well within it. Whether a pair is found doesn't depend on other films.

    Args:
        first: fingerprints. Blank ones match nothing.
        second: more fingerprints, or the same ones.

    Example:
        >>> films = np.random.default_rng(0).integers(0, 256, (2, 64, 64), dtype=np.uint8)
        >>> mirrored = films[1, :, ::-1]
        >>> copies(map(fingerprint, films), [fingerprint(mirrored)]).tolist()
        [[1, 0]]
    """
    first_positions, wanted = _decode(first)
    second_positions, known = _decode(second)
    known = np.concatenate([known, known ^ _MIRROR])
    second_positions = np.tile(second_positions, 2)
    wanted_bits = np.unpackbits(wanted.T.copy(), axis=0)
    known_bits = np.unpackbits(known.T.copy(), axis=0)
    pairs = np.empty((0, 2), np.int64)
    for band in _bands():
        left, right = _equal_keys(_keys(wanted_bits[band]), _keys(known_bits[band]))
        close = _count_bits(wanted[left] ^ known[right]) <= MOST_DIFFERENT_BITS
        found = np.column_stack([first_positions[left[close]], second_positions[right[close]]])
        pairs = _distinct(np.concatenate([pairs, found]))
    return pairs


def has_copy(films: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """For each film, whether a copy of it is known: boolean (N,).

    Args:
        films: N fingerprints.
        known: the fingerprints to look among.

    Example:
        >>> films = np.random.default_rng(0).integers(0, 256, (2, 64, 64), dtype=np.uint8)
        >>> darker = films[0] // 2
        >>> has_copy(map(fingerprint, films), [fingerprint(darker)]).tolist()
        [True, False]
    """
    distinct, inverse = np.unique(np.array(list(films), str), return_inverse=True)
    return np.isin(inverse, copies(distinct, set(known))[:, 0])


def save_fingerprints(fingerprints: Iterable[str], path: StrPath) -> None:
    """Write a set as a NumPy file, uint8 (N, 64). It is sorted, so it doesn't tell which films belong together.

    Args:
        fingerprints: the set. Blank and repeated ones are left out.
        path: the file, which is replaced if it exists.
    """
    _, codes = _decode(sorted(set(fingerprints)))
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.save(file, codes)


def load_fingerprints(path: StrPath) -> list[str]:
    """The set that :func:`save_fingerprints` wrote.

    Args:
        path: the file.
    """
    problem = f"{path}: missing, damaged, or not a file of fingerprints. Copy it again from where it came."
    try:
        with Path(path).open("rb") as file:
            codes = np.lib.format.read_array(file)
    except (OSError, ValueError):
        raise InputError(problem) from None
    if codes.dtype != np.uint8 or codes.shape[1:] != (BYTES,):
        raise InputError(problem)
    return [code.tobytes().hex() for code in codes]


def _fixed_bytes(name: str, *shape: int) -> np.ndarray:
    """Random bytes that are the same everywhere. NumPy's generators may change between releases."""
    stream = hashlib.shake_128(name.encode()).digest(int(np.prod(shape)))
    return np.frombuffer(stream, np.uint8).reshape(shape)


@cache
def _projections() -> np.ndarray:
    """(512, 31 * 31). Mirroring a film flips its mixed derivative and negates it."""
    draws = _fixed_bytes("projections", 2, 4 * BYTES, _SIDE - 1, _SIDE - 1) - 127.5
    kept_by_mirroring = draws[0] - draws[0, ..., ::-1]
    negated_by_mirroring = draws[1] + draws[1, ..., ::-1]
    return np.concatenate([kept_by_mirroring, negated_by_mirroring]).reshape(8 * BYTES, -1)


@cache
def _bands() -> np.ndarray:
    """The bits (bands, bits a band) by which fingerprints are looked up."""
    draws = _fixed_bytes("bands", _BANDS, 8 * BYTES, 4).view("<u4")[..., 0]
    return draws.argsort(axis=1, kind="stable")[:, :_BAND_BITS]


def _decode(fingerprints: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """The positions (N,) and the bytes (N, 64) of the fingerprints that aren't blank."""
    texts = list(fingerprints)
    positions = np.flatnonzero([bool(text) for text in texts])
    codes = np.frombuffer(bytes.fromhex("".join(texts)), np.uint8)
    return positions, codes.reshape(len(positions), BYTES)


def _keys(bits: np.ndarray) -> np.ndarray:
    """Each column of `bits` (bits a band, N) as a number."""
    return (bits << np.arange(_BAND_BITS, dtype=np.int32)[:, None]).sum(axis=0, dtype=np.int32)


def _equal_keys(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `left` and in `right` of every pair of equal keys."""
    left_order = left.argsort()  # a search for sorted keys is several times faster
    right_order = right.argsort()
    starts = np.searchsorted(right[right_order], left[left_order], side="left")
    counts = np.searchsorted(right[right_order], left[left_order], side="right") - starts
    offsets = np.repeat(starts - (counts.cumsum() - counts), counts)
    return np.repeat(left_order, counts), right_order[offsets + np.arange(counts.sum())]


def _count_bits(codes: np.ndarray) -> np.ndarray:
    """The number of ones in each row of bytes. ``np.bitwise_count`` needs NumPy 2."""
    return np.unpackbits(codes, axis=1).sum(axis=1, dtype=np.uint16)


def _distinct(pairs: np.ndarray) -> np.ndarray:
    """Sorted pairs (K, 2), each once. ``np.unique`` along an axis is many times slower."""
    packed = np.unique(pairs[:, 0] * 2**32 + pairs[:, 1])
    return np.column_stack(np.divmod(packed, 2**32))
