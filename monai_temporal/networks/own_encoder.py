"""A user's own module as an encoder, with the config from which a trained bundle builds it again."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_temporal.networks.architecture import Architecture, build_encoder
from monai_temporal.networks.encoder import Encoder
from monai_temporal.networks.module_config import call_config, instantiate, to_plain
from monai_temporal.networks.module_encoder import ModuleEncoder
from monai_temporal.networks.wrapped_encoder import trial_images
from monai_temporal.utils.errors import InputError


def wrap_encoder(
    network: nn.Module | Mapping[str, Any] | Callable[..., nn.Module], size: Sequence[int]
) -> tuple[Encoder, Architecture]:
    """Make an encoder of a module from (B, 1, H, W) in [0, 1] to (B, C) or (B, C, h, w).

    Args:
        network: a ``_target_`` dict, a class or function, a ``functools.partial`` of one, or a ready module. A ready
            module is copied with its weights, and its arguments are worked out from its attributes. The others are
            built under a fixed seed.
        size: the images' rows and columns.

    Returns:
        The encoder, and the plain values from which :func:`build_encoder` makes another.

    Example:
        >>> encoder, architecture = wrap_encoder(nn.Conv2d(1, 8, 4, stride=4), (16, 16))
        >>> encoder.channels, architecture["network"]["_target_"]
        (8, 'torch.nn.modules.conv.Conv2d')
    """
    if not isinstance(network, Mapping) and not callable(network):
        raise InputError(
            "expected the encoder's network to be a _target_ dict, a class, a function or a torch module, "
            f"got {network!r}"
        )
    with _fixed_seed():
        if isinstance(network, nn.Module):
            module = copy.deepcopy(network).to("cpu", torch.float32)
            return _rebuild(ModuleEncoder(module, size), module, size)
        config = network if isinstance(network, Mapping) else call_config(network)
        to_plain(config, guess=True)  # what can't be imported or stored is refused before anything is built
        return _rebuild(ModuleEncoder(instantiate(config), size), config, size)


def _rebuild(original: ModuleEncoder, source: Any, size: Sequence[int]) -> tuple[Encoder, Architecture]:
    """Build `original` again from the plain form of `source`, its module or config, and prove that it is the same."""
    for guess in (False, True):
        try:
            architecture = {"family": "module", "network": to_plain(source, guess=guess)}
            encoder = build_encoder(architecture, size)
            _copy_weights(original, encoder)
            _check_same_outputs(original, encoder, size)
        except InputError as error:
            cause = str(error).rstrip(".")
        else:
            return encoder.eval(), architecture
    raise InputError(
        f"can't work out how to build the encoder {type(original.network).__name__} again, as a trained bundle must: "
        f"{cause}. Give it as a _target_ dict or a functools.partial, with plain values as its arguments."
    )


def _copy_weights(original: Encoder, rebuilt: Encoder) -> None:
    expected = [parameter.shape for parameter in original.parameters()]
    received = [parameter.shape for parameter in rebuilt.parameters()]
    if sorted(expected) != sorted(received):
        raise InputError("the rebuilt module has weights of other shapes")
    try:
        rebuilt.load_state_dict(original.state_dict())
    except RuntimeError:
        raise InputError("the rebuilt module has other layers") from None


@torch.no_grad()
def _check_same_outputs(original: Encoder, rebuilt: Encoder, size: Sequence[int]) -> None:
    """Training mode is compared too, since only there does a wrong rate of dropout show."""
    for training in (False, True):
        grids = []
        for encoder in (original, rebuilt):
            trial = copy.deepcopy(encoder)  # training mode moves batch statistics
            trial.requires_grad_(True).train(training)
            nn.utils.convert_conv2d_weight_memory_format(trial, torch.contiguous_format)
            with _fixed_seed():
                _, grid = trial(trial_images(size))
            grids.append(grid)
        expected, received = grids
        tolerance = 1e-4 * expected.abs().max().item()
        if expected.shape != received.shape or not torch.allclose(received, expected, atol=tolerance):
            raise InputError("the rebuilt module gives other outputs")


@contextmanager
def _fixed_seed() -> Iterator[None]:
    """Seed Python, NumPy and torch's CPU generator, and put their states back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
